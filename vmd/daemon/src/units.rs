//! Sizes and durations as people write them, on the command line and in the configuration file.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

/// Bytes, written as for `-Xmx`: `4096`, `64k`, `512m`, `2g`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let shift = ["", "k", "m", "g", "t"].iter().position(|unit| unit.eq_ignore_ascii_case(&text[digits.len()..]));
        shift
            .and_then(|shift| digits.parse::<u64>().ok()?.checked_mul(1 << (10 * shift)))
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a size such as 4096, 64k, 512m or 2g"))
    }
}

/// A duration such as `500ms`, `10m` or `30d`. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const CENTURY: Duration = Duration::from_secs(100 * 366 * 86_400);
        text.parse()
            .map(Duration::from_secs)
            .or_else(|_| humantime::parse_duration(text))
            .ok()
            .filter(|&span| span <= CENTURY)
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a duration such as 500ms, 30s, 10m or 7d"))
    }
}

fn number_or_text<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(input: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a whole number, or a number and its unit in quotes")]
    enum Written {
        Number(u64),
        Text(String),
    }
    match Written::deserialize(input)? {
        Written::Number(number) => number.to_string().parse(),
        Written::Text(text) => text.parse(),
    }
    .map_err(serde::de::Error::custom)
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        number_or_text(input)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        number_or_text(input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_spans_parse_or_are_refused() {
        assert_eq!(["0", "3k", "2G"].map(|text| text.parse::<Size>().unwrap().0), [0, 3072, 2 << 30]);
        assert!(["", "m", "-1", "1.5g", "3kb", "99999999999t", "1é"].iter().all(|text| text.parse::<Size>().is_err()));
        assert_eq!(["2", "250ms", "1m"].map(|text| text.parse::<Span>().unwrap().0.as_millis()), [2000, 250, 60_000]);
        assert!(["", "soon", "-1s", "900years"].iter().all(|text| text.parse::<Span>().is_err()));
    }
}
