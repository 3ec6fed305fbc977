//! Reading and writing `machine.json`.

use super::error::Flaw;
use super::text::{decode, one_line};
use super::{FORMAT, Machine};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub(super) const LARGEST_FILE: u64 = 1 << 20;
const LONGEST_GPU_NAME: usize = 200;

pub(super) fn encode(machine: &Machine) -> Result<Vec<u8>, Flaw> {
    let mut bytes = serde_json::to_vec_pretty(machine).map_err(Flaw::new)?;
    bytes.push(b'\n');
    // Never write what could not be opened again.
    parse(&bytes)?;
    Ok(bytes)
}

pub(super) fn parse(bytes: &[u8]) -> Result<Machine, Flaw> {
    let written: Map<String, Value> = serde_json::from_str(&decode(bytes))
        .map_err(|error| Flaw::new(format!("not a JSON object: {error}")))?;
    let mut fields: Map<String, Value> = written
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.trim().to_ascii_lowercase(), without_needless_points(value)))
        .collect();
    // The format comes first, since a newer one may give any other field a new shape.
    let format = check_format(fields.get("format"))?;
    fields.insert("format".to_owned(), format.into());
    if let Some(capability) = fields.get_mut("compute_capability") {
        spell_as_pair(capability);
    }
    let mut machine = Machine::deserialize(&fields).map_err(|error| explain(&fields, error))?;
    machine.gpu = gpu_name(&machine.gpu)?;
    if let Some(rates) = machine.link_rates
        && [rates.inward, rates.outward, rates.duplex].iter().any(|rate| *rate <= 0.0)
    {
        return Err(Flaw::new("link_rates must be above zero"));
    }
    Ok(machine)
}

/// Some writers give every number a decimal point.
fn without_needless_points(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_needless_points).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (key, without_needless_points(value))).collect()
        }
        Value::Number(number) if number.is_f64() => match number.as_f64() {
            Some(float) if float == (float as u64) as f64 => (float as u64).into(),
            _ => number.into(),
        },
        other => other,
    }
}

/// Turns `"8.6"` or `8.6` into `[8, 6]`.
fn spell_as_pair(capability: &mut Value) {
    let text = capability.as_str().map_or_else(|| capability.to_string(), str::to_owned);
    let (major, minor) = text.split_once('.').unwrap_or((&text, "0"));
    if let (Ok(major @ 1..20), Ok(minor)) = (major.parse::<u32>(), minor.parse::<u32>()) {
        *capability = json!([major, minor]);
    }
}

/// Names the field at fault, which serde does not.
fn explain(fields: &Map<String, Value>, error: serde_json::Error) -> Flaw {
    let fails_alone = |(key, value): (&String, &Value)| {
        let mut least = json!({ "format": FORMAT, "gpu": "", "source": "measured" });
        least[key] = value.clone();
        Machine::deserialize(least).err().map(|error| format!("{key}: {error}"))
    };
    let message = fields.iter().find_map(fails_alone).unwrap_or_else(|| error.to_string());
    Flaw::new(one_line(&message).chars().take(300).collect::<String>())
}

fn check_format(field: Option<&Value>) -> Result<u32, Flaw> {
    let number =
        field.and_then(|value| value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()));
    match number.filter(|number| number.is_finite()) {
        Some(number) if number > f64::from(FORMAT) => Err(Flaw::new(format!(
            "format {number} is newer than format {FORMAT}, the newest that this version reads: \
             upgrade oversub"
        ))),
        Some(number) if number >= 1.0 && number.fract() == 0.0 => Ok(number as u32),
        _ => Err(Flaw::new(format!("\"format\" must be a version number, such as {FORMAT}"))),
    }
}

/// A GPU's name on one line with plain spaces, so that its runs stay together.
pub(super) fn gpu_name(text: &str) -> Result<String, Flaw> {
    let name = one_line(text).split_whitespace().collect::<Vec<_>>().join(" ");
    match name.chars().count() {
        0 => Err(Flaw::new("the GPU's name is empty")),
        1..=LONGEST_GPU_NAME => Ok(name),
        _ => Err(Flaw::new(format!("the GPU's name is over {LONGEST_GPU_NAME} characters long"))),
    }
}
