//! Times are milliseconds since the Unix epoch, since they are stored and must outlast a restart.

use std::time::Duration;

use amoro_api::Moment;

pub(crate) fn now() -> i64 {
    Moment::NOW.timestamp_ms()
}

pub(crate) fn after(start_ms: i64, wait: Duration) -> i64 {
    start_ms.saturating_add(wait.as_millis().try_into().unwrap_or(i64::MAX))
}

pub(crate) fn since(time_ms: i64) -> Duration {
    Duration::from_millis(now().saturating_sub(time_ms).try_into().unwrap_or(0))
}

pub(crate) fn until(time_ms: i64) -> Duration {
    Duration::from_millis(time_ms.saturating_sub(now()).try_into().unwrap_or(0))
}

/// `first` after one failure, and twice as long after each more, up to `doublings` times.
pub(crate) fn back_off(first: Duration, failures: u32, doublings: u32) -> Duration {
    first * (1 << failures.saturating_sub(1).min(doublings))
}
