//! Reading and writing `machine.json`.

use super::error::Flaw;
use super::text::{decode, one_line};
use super::{FORMAT, Machine};
use serde_json::{Map, Value};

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
        .map(|(key, value)| (key.trim().to_ascii_lowercase(), value))
        .collect();
    // The format comes first, since a newer one may give any other field a new shape.
    let format = check_format(fields.get("format"))?;
    fields.insert("format".to_owned(), format.into());
    let mut machine: Machine = serde_json::from_value(fields.into()).map_err(Flaw::new)?;
    machine.gpu = gpu_name(&machine.gpu)?;
    if let Some(rates) = machine.link_rates
        && [rates.inward, rates.outward, rates.duplex].iter().any(|rate| *rate <= 0.0)
    {
        return Err(Flaw::new("link_rates must be above zero"));
    }
    Ok(machine)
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

/// A GPU's name on one line.
pub(super) fn gpu_name(text: &str) -> Result<String, Flaw> {
    let name = one_line(text);
    match name.chars().count() {
        0 => Err(Flaw::new("the GPU's name is empty")),
        1..=LONGEST_GPU_NAME => Ok(name),
        _ => Err(Flaw::new(format!("the GPU's name is over {LONGEST_GPU_NAME} characters long"))),
    }
}
