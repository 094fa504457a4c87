//! When a job's slots are. Times are milliseconds since 1970, and slots fall on whole seconds.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};
use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime, civil::DateTime, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::RequestError;

const MAX_TEXT_BYTES: usize = 500;
const FORMS: &str = "write a cron expression such as `0 9 * * 1-5`, an interval such as `every 2h`, \
                     a delay such as `30m`, or a time such as `2031-05-01 09:00`";

/// A stored format. The zone is part of it, so that no later controller's own can move a slot.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// As it was written.
    pub text: String,
    pub zone: String,
    pattern: Pattern,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Pattern {
    Cron,
    /// In real time, whatever the clocks do.
    Every {
        from_ms: i64,
        period_ms: i64,
    },
    Once {
        at_ms: i64,
    },
}

/// A schedule, ready to be asked.
pub enum Slots {
    Cron(Box<Cron>, TimeZone),
    Every { from_ms: i64, period_ms: i64 },
    Once { at_ms: i64 },
}

impl Schedule {
    /// Without a zone, it takes this machine's.
    pub fn parse(text: &str, zone: Option<&str>, now_ms: i64) -> Result<Self, RequestError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(RequestError::Invalid(format!("a schedule has at most {MAX_TEXT_BYTES} bytes")));
        }
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let invalid = |why: String| RequestError::Invalid(format!("`{text}` is not a schedule: {why}"));
        let zone = zone.map_or_else(system_zone, |zone| Ok(zone.to_owned()))?;
        let (lower, from_ms) = (text.to_lowercase(), whole_second(now_ms.saturating_add(999)));
        let pattern = if let Some(period) = lower.strip_prefix("every ") {
            let period_ms = length(period).or_else(|| length(&format!("1 {period}")));
            let why = || invalid("an interval is from seconds to weeks, such as `every 90m`".to_owned());
            Pattern::Every { from_ms, period_ms: period_ms.ok_or_else(why)? }
        } else if let Some(delay) = length(lower.trim_start_matches("in ")) {
            Pattern::Once { at_ms: from_ms.saturating_add(delay) }
        } else if let Some(at) = instant(&text, &time_zone(&zone)?) {
            Pattern::Once { at_ms: whole_second(at.as_millisecond()) }
        } else if text.starts_with('@') || text.split(' ').count() >= 5 {
            Pattern::Cron
        } else {
            return Err(invalid(FORMS.to_owned()));
        };
        time_zone(&zone)?;
        let schedule = Self { text, zone, pattern };
        match schedule.slots()?.after(now_ms).filter(|slot| Timestamp::from_millisecond(*slot).is_ok()) {
            Some(_) => Ok(schedule),
            None => Err(RequestError::Invalid(format!("`{}` has no time in the future", schedule.text))),
        }
    }

    pub fn slots(&self) -> Result<Slots, RequestError> {
        Ok(match self.pattern {
            Pattern::Cron => {
                // As in Vixie cron, `30 2,14 * * *` names fixed times: a change of the clocks neither drops nor doubles one.
                let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
                let invalid =
                    |error| RequestError::Invalid(format!("`{}` is not a cron expression: {error}", self.text));
                Slots::Cron(Box::new(parser.parse(&self.text).map_err(invalid)?), time_zone(&self.zone)?)
            }
            Pattern::Every { from_ms, period_ms } => Slots::Every { from_ms, period_ms },
            Pattern::Once { at_ms } => Slots::Once { at_ms },
        })
    }

    /// A time as the clocks of its zone show it, in RFC 3339.
    pub fn show(&self, time_ms: i64) -> String {
        let time = zoned(time_ms, &time_zone(&self.zone).unwrap_or(TimeZone::UTC));
        time.map(|time| time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()).unwrap_or_default()
    }
}

impl Slots {
    /// The first that is later than `time_ms`.
    pub fn after(&self, time_ms: i64) -> Option<i64> {
        match *self {
            Self::Cron(ref cron, ref zone) => {
                Some(cron.find_next_occurrence(&zoned(time_ms, zone)?, false).ok()?.timestamp().as_millisecond())
            }
            Self::Every { from_ms, period_ms } => self.latest(time_ms).unwrap_or(from_ms).checked_add(period_ms),
            Self::Once { at_ms } => (at_ms > time_ms).then_some(at_ms),
        }
    }

    /// The last that is not later than `time_ms`.
    pub fn latest(&self, time_ms: i64) -> Option<i64> {
        match *self {
            Self::Cron(ref cron, ref zone) => {
                Some(cron.find_previous_occurrence(&zoned(time_ms, zone)?, true).ok()?.timestamp().as_millisecond())
            }
            Self::Every { from_ms, period_ms } => {
                let periods = time_ms.checked_sub(from_ms)?.checked_div(period_ms)?;
                (periods > 0).then(|| from_ms + periods * period_ms)
            }
            Self::Once { at_ms } => (at_ms <= time_ms).then_some(at_ms),
        }
    }
}

fn whole_second(time_ms: i64) -> i64 {
    time_ms - time_ms.rem_euclid(1000)
}

fn zoned(time_ms: i64, zone: &TimeZone) -> Option<ZonedDateTime> {
    Some(Timestamp::from_millisecond(whole_second(time_ms)).ok()?.to_zoned_datetime(zone.clone()))
}

/// `90s`, `1h 30m` or `2 days`, in milliseconds.
fn length(text: &str) -> Option<i64> {
    // `09:00:00` would pass for nine hours.
    let span: Span = Some(text).filter(|text| !text.contains(':'))?.parse().ok()?;
    let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    length.as_secs().checked_mul(1000).filter(|length| *length > 0)
}

fn instant(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let with_zone = text.parse::<ZonedDateTime>().map(|time| time.timestamp());
    let with_offset = with_zone.or_else(|_| text.parse::<Timestamp>());
    with_offset.or_else(|_| zone.to_timestamp(text.parse::<DateTime>()?)).ok()
}

fn time_zone(name: &str) -> Result<TimeZone, RequestError> {
    let why =
        format!("the time zone `{name}` is not known: use a name such as Europe/Prague, and have tzdata installed");
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or(RequestError::Invalid(why))
}

fn system_zone() -> Result<String, RequestError> {
    let zone = TimeZone::system();
    let is_utc = || zone.to_offset(Timestamp::now()).is_zero() && zone.following(Timestamp::now()).next().is_none();
    let name = zone.iana_name().or_else(|| is_utc().then_some("UTC"));
    let why = "this machine's time zone has no name: give the job one, or set `timezone`";
    name.map(str::to_owned).ok_or_else(|| RequestError::Configuration(why.to_owned()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const ZONE: &str = "Europe/Prague|America/Santiago|Australia/Lord_Howe|UTC";
    const YEAR_2027: std::ops::Range<i64> = 1_798_761_600_000..1_830_297_600_000;
    const CRON: &str = r"(\*|[1-5]?[0-9]|\*/[1-9]) (\*|[0-3]|23|[0-2]-[3-9]) (\*|[1-9]|1,15) (\*|[1-9]) (\*|[0-7]|1-5)";
    const ANYTHING: &str = r"(every |in |@)?([0-9]{1,2}|9{4,19}|[*/,:#LWsmhdwTZž -]|\* \* |2031-05-01|daily){0,8}";

    proptest! {
        #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

        #[test]
        fn a_cron_expression_s_slots_go_forward_and_skip_none(text in CRON, zone in ZONE, now in YEAR_2027) {
            let slots = Schedule::parse(&text, Some(&zone), now).unwrap().slots().unwrap();
            let first = slots.after(now).unwrap();
            let second = slots.after(first).unwrap();
            prop_assert!(now < first && first < second && first % 60_000 == 0);
            prop_assert_eq!(slots.latest(second - 1), Some(first));
        }

        #[test]
        fn an_interval_is_the_sum_of_its_parts(hours in 0..99_i64, seconds in 1..999_i64, now in YEAR_2027) {
            let (start, period) = (whole_second(now + 999), (hours * 3600 + seconds) * 1000);
            let slots = |text: String| Schedule::parse(&text, Some("UTC"), now).unwrap().slots().unwrap();
            let every = slots(format!("Every  {hours}h {seconds}s"));
            prop_assert_eq!(every.after(start + period), Some(start + 2 * period));
            prop_assert_eq!(slots(format!("in {hours} hours {seconds} seconds")).after(now), Some(start + period));
        }

        #[test]
        fn any_text_is_refused_or_has_a_slot_ahead(text in ANYTHING, zone in ZONE, now in YEAR_2027) {
            if let Ok(schedule) = Schedule::parse(&text, Some(&zone), now) {
                let next = schedule.slots().unwrap().after(now).unwrap();
                prop_assert!(next > now && next % 1000 == 0 && !schedule.show(next).is_empty());
            }
        }
    }
}
