//! Reads a call's parameters from their JSON text, with errors that name the field and the cause.

use nitro_engine::api::{CallError, ErrorKind};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::text::clip;

/// Reads one object: bare, alone in an array, or absent if it needs no field.
pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, CallError> {
    let object = match only_element(json) {
        "" | "null" => "{}",
        object if object.starts_with('{') => object,
        _ => {
            let message = "params are one object, bare or as the only element of an array";
            return Err(CallError::new(ErrorKind::InvalidParams, message));
        }
    };
    // Tracking the path allocates for every field, so only a failure is read again with it.
    serde_json::from_str(object).map_err(|error| {
        let reader = &mut serde_json::Deserializer::from_str(object);
        let tracked = serde_path_to_error::deserialize::<_, T>(reader).err();
        invalid(&error, tracked.map(|tracked| tracked.path().to_string()))
    })
}

/// What is inside an array of at most one element. Anything else comes back as it is.
pub(crate) fn only_element(json: &str) -> &str {
    match json.strip_prefix('[').map(str::trim_start) {
        None => json,
        Some("]") => "",
        Some(_) => serde_json::from_str::<[&RawValue; 1]>(json).map_or(json, |[only]| only.get()),
    }
}

fn invalid(error: &serde_json::Error, path: Option<String>) -> CallError {
    let cause = cause_of(error);
    // serde reports these two against the whole object, and gives the field's name only in its text.
    let named = ["missing field `", "duplicate field `"]
        .iter()
        .find_map(|start| cause.strip_prefix(start)?.strip_suffix('`'));
    let refuse = |message: &str| CallError::new(ErrorKind::InvalidParams, message);
    match (named, path.as_deref().map(clip)) {
        (Some(field), _) => refuse(&cause).with("field", field),
        (None, Some(field)) if cause.starts_with("unknown field") => {
            refuse(&cause).with("field", field)
        }
        (None, Some(field)) => refuse(&format!("{field}: {cause}")).with("field", field),
        (None, None) => refuse(&cause),
    }
}

/// The error without its position, which counts from the parameters and not from the request.
fn cause_of(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    clip(text.strip_suffix(&position).unwrap_or(&text)).to_owned()
}

#[cfg(test)]
mod tests;
