//! GPU names, as drivers print them and as people type them.

/// Words that say who sells a GPU, not which it is.
pub(super) const BRANDS: [&str; 4] = ["nvidia", "tesla", "geforce", "gpu"];
/// Words that make another model of the same number, so that they cannot be left out.
const VARIANTS: [&str; 7] = ["ti", "super", "laptop", "mobile", "max", "ada", "mig"];

/// The lower-case words of a name, without its brand.
pub(super) fn words(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_alphanumeric())
        .map(str::to_lowercase)
        .filter(|word| !word.is_empty() && !BRANDS.contains(&word.as_str()))
        .collect()
}

/// The same for every spelling of one model: `Tesla T4`, `NVIDIA T4` and `t4`.
pub(crate) fn model(name: &str) -> String {
    let model = words(name).concat();
    if model.is_empty() { name.to_lowercase() } else { model }
}

/// The first word with a digit in it: `h200` in `NVIDIA H200 NVL`.
pub(super) fn number(name: &str) -> Option<String> {
    words(name).into_iter().find(|word| word.contains(|c: char| c.is_ascii_digit()))
}

/// Whether `typed` is whole words of `name`, its model number and variant among them.
pub(super) fn abbreviates(typed: &str, name: &str) -> bool {
    let (typed, number, name) = (words(typed).concat(), number(name), words(name));
    let number = name.iter().position(|word| Some(word) == number.as_ref()).unwrap_or(0);
    let mut rest = typed.as_str();
    for (position, word) in name.iter().enumerate() {
        match rest.strip_prefix(word.as_str()) {
            Some(after) => rest = after,
            None if position == number || VARIANTS.contains(&word.as_str()) => return false,
            None => {}
        }
    }
    rest.is_empty() && !typed.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_as_people_type_them() {
        for (typed, name) in [
            ("t4", "Tesla T4"),
            ("NVIDIA T4", "Tesla T4"),
            ("h100", "NVIDIA H100 80GB HBM3"),
            ("H-100 80 GB", "NVIDIA H100 80GB HBM3"),
            ("a100 80gb", "NVIDIA A100-SXM4-80GB"),
            ("5070ti", "NVIDIA GeForce RTX 5070 Ti"),
            ("rtx5070ti", "GeForce RTX 5070 Ti"),
            ("jetson", "Jetson Nano"),
        ] {
            assert!(abbreviates(typed, name), "{typed} is {name}");
        }
    }

    #[test]
    fn a_name_never_matches_another_model() {
        for (typed, name) in [
            ("h200", "NVIDIA GH200 480GB"),
            ("h100", "NVIDIA GH200 480GB"),
            ("a10", "NVIDIA A100-SXM4-80GB"),
            ("a10", "NVIDIA A10G"),
            ("a100", "NVIDIA A10"),
            ("l4", "NVIDIA L40"),
            ("l40", "NVIDIA L4"),
            ("rtx 5070", "GeForce RTX 5070 Ti"),
            ("h100 pcie", "NVIDIA H100 80GB HBM3"),
            ("h100", "NVIDIA H100 80GB HBM3 MIG 1g.10gb"),
            ("80gb", "NVIDIA H100 80GB HBM3"),
            ("nvidia", "NVIDIA L4"),
        ] {
            assert!(!abbreviates(typed, name), "{typed} is not {name}");
        }
    }
}
