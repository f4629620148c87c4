//! Durations as people write and read them.

use std::time::Duration;

/// No limit. Sums that may hold it must saturate.
pub const FOREVER: Duration = Duration::MAX;

const YEAR_IN_SECONDS: f64 = 366.0 * 86_400.0;
const FORM: &str = "a duration is written like 30, 0.5, 500ms, 45s, 1m30s or 2h";

/// Reads a duration that may be `forever`.
pub fn parse_limit(text: &str) -> Result<Duration, &'static str> {
    if text.trim().eq_ignore_ascii_case("forever") { Ok(FOREVER) } else { parse(text) }
}

pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.trim();
    let bare = rest.chars().all(is_numeric);
    let mut seconds = 0.0;
    loop {
        let (number, after) = split_while(rest, is_numeric);
        let (unit, after) = split_while(after.trim_start(), |c| c.is_ascii_alphabetic());
        let number: f64 = number.parse().map_err(|_| FORM)?;
        seconds += number * if bare { 1.0 } else { seconds_in(unit)? };
        rest = after.trim_start();
        if seconds > YEAR_IN_SECONDS {
            return Err("a duration is at most a year; it is written like 30s or 2h");
        } else if rest.is_empty() {
            return Ok(Duration::from_micros((seconds * 1e6 + 0.5) as u64));
        }
    }
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn seconds_in(unit: &str) -> Result<f64, &'static str> {
    match unit.to_ascii_lowercase().as_str() {
        _ if unit == "M" => Err("M could mean months or minutes; write minutes like 1m"),
        "ms" | "msec" | "msecs" | "millis" | "millisecond" | "milliseconds" => Ok(0.001),
        "s" | "sec" | "secs" | "second" | "seconds" => Ok(1.0),
        "m" | "min" | "mins" | "minute" | "minutes" => Ok(60.0),
        "h" | "hr" | "hrs" | "hour" | "hours" => Ok(3600.0),
        _ => Err(FORM),
    }
}

/// Writes a duration in a form that `parse_limit` reads, to the millisecond below a second
/// and to the tenth of a second above.
pub fn show(duration: Duration) -> String {
    if duration == FOREVER {
        return "forever".into();
    } else if duration < Duration::from_secs(1) && !duration.is_zero() {
        return format!("{}ms", duration.as_millis());
    }
    let tenths = (duration.as_millis() + 50) / 100;
    let parts = [(tenths / 36_000 * 10, 'h'), (tenths / 600 % 60 * 10, 'm'), (tenths % 600, 's')];
    let shown = parts.iter().filter(|&&(part, unit)| part > 0 || (tenths == 0 && unit == 's'));
    shown.map(|&(part, unit)| format!("{}{unit}", part as f64 / 10.0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn spellings() {
        let cases = [
            ("30", 30_000),
            ("0", 0),
            ("0.5", 500),
            (".5s", 500),
            ("30S", 30_000),
            ("1m30s", 90_000),
            (" 1h 2 min\r", 3_720_000),
            ("250 Milliseconds", 250),
        ];
        for (text, millis) in cases {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "1M", "-1", "1m30", "1 2", "s", "1e3", "nan", "1d", "9000h", "1,5", "forever"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert!(parse(&"9".repeat(400)).is_err());
    }

    #[test]
    fn shown_forms() {
        let shown = [0, 204, 1000, 1249, 59_990, 90_000, 3_600_000].map(Duration::from_millis).map(show);
        assert_eq!(shown, ["0s", "204ms", "1s", "1.2s", "1m", "1m30s", "1h"]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded(1024))]

        #[test]
        fn any_text_is_refused_or_within_a_year(text in "([0-9.]{1,12} ?(ms|s|m|h|M)?){1,3}|.*") {
            prop_assert!(parse(&text).unwrap_or_default().as_secs_f64() <= YEAR_IN_SECONDS);
        }

        #[test]
        fn round_trips(millis in prop_oneof![0..1000u64, (0..300_000_000u64).prop_map(|n| n * 100)]) {
            let duration = Duration::from_millis(millis);
            prop_assert_eq!(parse(&show(duration)), Ok(duration));
        }
    }
}
