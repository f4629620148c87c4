//! Durations as people write and read them. humantime knows the units.

use std::time::Duration;

/// No limit. Sums that may hold it must saturate.
pub const FOREVER: Duration = Duration::MAX;

const YEAR_IN_SECONDS: f64 = 366.0 * 86_400.0;
const FORM: &str = "a duration is written like 30, 0.5, 500ms, 45s, 1m30s, 2h or 1d";

/// Reads a duration that may be `forever`.
pub fn parse_limit(text: &str) -> Result<Duration, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "forever" | "inf" | "infinity" => Ok(FOREVER),
        _ => parse(text),
    }
}

/// The numbers are read here, because humantime rejects `30`, `.5s` and `0.333h`, and reads
/// `1 2s` as 12 seconds.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.trim();
    let is_bare_number = rest.chars().all(is_numeric);
    let mut seconds = 0.0;
    loop {
        let (number, after) = split_while(rest, is_numeric);
        let (unit, after) = split_while(after.trim_start(), |c| c.is_ascii_alphabetic());
        let number: f64 = number.parse().map_err(|_| FORM)?;
        let unit = if is_bare_number { "s" } else { unit };
        seconds += number * length_of(unit)?.as_secs_f64();
        if seconds > YEAR_IN_SECONDS {
            return Err("a duration is at most a year; it is written like 30s or 2h");
        }
        rest = after.trim_start();
        if rest.is_empty() {
            return Ok(Duration::from_micros((seconds * 1e6 + 0.5) as u64));
        }
    }
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn length_of(unit: &str) -> Result<Duration, &'static str> {
    if unit == "M" {
        return Err("M could mean months or minutes; write minutes like 1m");
    }
    let lowercase = unit.to_ascii_lowercase();
    let unit = match lowercase.as_str() {
        "msecs" | "millisecond" | "milliseconds" => "ms",
        unit => unit,
    };
    humantime::parse_duration(&format!("1{unit}")).map_err(|_| FORM)
}

/// Writes a duration in a form that `parse_limit` reads, to the millisecond below a second
/// and to the tenth of a second above.
pub fn show(duration: Duration) -> String {
    if duration == FOREVER {
        return "forever".into();
    }
    let millis = duration.as_millis() as u64;
    if millis < 1000 {
        return compact(Duration::from_millis(millis));
    }
    let tenths = (millis + 50) / 100;
    let minutes = Duration::from_secs(tenths / 600 * 60);
    let seconds = (tenths % 600) as f64 / 10.0;
    let mut text = String::new();
    if !minutes.is_zero() {
        text += &compact(minutes);
    }
    if seconds > 0.0 {
        text += &format!("{seconds}s");
    }
    text
}

fn compact(duration: Duration) -> String {
    humantime::format_duration(duration)
        .to_string()
        .replace(' ', "")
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
            ("5.", 5000),
            ("30S", 30_000),
            ("1m30s", 90_000),
            (" 1h 2 min\r", 3_720_000),
            ("250 Milliseconds", 250),
            ("0.333h", 1_198_800),
            ("0.30000000000000004", 300),
            ("1d", 86_400_000),
            ("2 days 1h", 176_400_000),
        ];
        for (text, millis) in cases {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        let wrong = [
            "", "1M", "-1", "1m30", "1 2", "1 2s", "s", "1e3", "nan", "9000h", "367d", "1,5",
            "forever", "inf",
        ];
        for text in wrong {
            assert!(parse(text).is_err(), "{text}");
        }
        assert!(parse(&"9".repeat(400)).is_err());
    }

    #[test]
    fn no_limit() {
        for text in ["forever", "inf", " Infinity\n"] {
            assert_eq!(parse_limit(text), Ok(FOREVER), "{text}");
        }
    }

    #[test]
    fn shown_forms() {
        let millis = [0, 204, 1000, 1249, 59_990, 90_000, 3_600_000, 90_000_500];
        let shown = millis.map(Duration::from_millis).map(show);
        assert_eq!(
            shown,
            [
                "0s",
                "204ms",
                "1s",
                "1.2s",
                "1m",
                "1m30s",
                "1h",
                "1day1h0.5s"
            ]
        );
    }

    proptest! {
        #![proptest_config(crate::model::seeded(1024))]

        #[test]
        fn terms_add_up_to_a_year_at_most(
            days in 0..500u64,
            minutes in 0..9000u64,
            millis in 0..9000u64,
        ) {
            let sum = Duration::from_millis((days * 1440 + minutes) * 60_000 + millis);
            let expected = (sum <= Duration::from_secs(366 * 86_400)).then_some(sum);
            prop_assert_eq!(parse(&format!("{days}d {minutes} min{millis}MS")).ok(), expected);
        }

        #[test]
        fn round_trips(
            millis in prop_oneof![0..1000u64, (0..300_000_000u64).prop_map(|n| n * 100)],
        ) {
            let duration = Duration::from_millis(millis);
            prop_assert_eq!(parse(&show(duration)), Ok(duration));
        }
    }
}
