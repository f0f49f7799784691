//! Feeds damaged input to a parser, under caps on memory and time.
//!
//! `AMORO_FUZZ_ROUNDS` and `AMORO_FUZZ_SEED` make a run longer, or another.

mod damage;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;
use std::{env, process, thread};

/// What one call may hold at once, on its own thread.
const MEMORY_CAP: u64 = 64 << 20;
/// Far above any call's time, so that only a hang or a blow-up meets it.
const TIME_CAP: Duration = Duration::from_secs(30);
const ROUNDS: u64 = 3000;

/// Runs `parse` on damaged copies of `samples`, each of which it must accept as it is.
///
/// It may accept or refuse a copy. The test fails if it panics or passes a cap.
pub fn fuzz<T, E>(samples: &[impl AsRef<[u8]>], mut parse: impl FnMut(&[u8]) -> Result<T, E>) {
    let samples: Vec<&[u8]> = samples.iter().map(AsRef::as_ref).collect();
    let guard = Guard::new();
    for sample in &samples {
        let accepted = guard.run(sample, &mut parse).is_ok();
        assert!(accepted, "the sample {} is refused", shown(sample));
    }
    let mut random = fastrand::Rng::with_seed(setting("AMORO_FUZZ_SEED", 1));
    for _ in 0..setting("AMORO_FUZZ_ROUNDS", ROUNDS) {
        let _ = guard.run(&damage::one_of(&samples, &mut random), &mut parse);
    }
}

/// [`fuzz`] for a parser of text.
pub fn fuzz_text<T, E>(samples: &[&str], mut parse: impl FnMut(&str) -> Result<T, E>) {
    fuzz(samples, |bytes| parse(&String::from_utf8_lossy(bytes)));
}

/// The error with which `parse` refuses `input`, within the caps.
pub fn refusal<T, E>(input: &[u8], parse: impl FnOnce(&[u8]) -> Result<T, E>) -> E {
    match Guard::new().run(input, parse) {
        Ok(_) => panic!("{} is accepted", shown(input)),
        Err(error) => error,
    }
}

/// Tells a watchdog which input is being parsed, since a call that hangs cannot say so itself.
struct Guard(Sender<Option<Vec<u8>>>);

impl Guard {
    fn new() -> Self {
        let (sender, inputs) = channel::<Option<Vec<u8>>>();
        let test = thread::current();
        thread::spawn(move || {
            let mut running = None;
            loop {
                match (inputs.recv_timeout(TIME_CAP), &running) {
                    (Ok(next), _) => running = next,
                    (Err(RecvTimeoutError::Timeout), Some(input)) => {
                        let message = format!("{:?} hangs on {}\n", test.name(), shown(input));
                        // Past the test harness, which would swallow it.
                        let _ = std::io::Write::write_all(&mut std::io::stderr(), message.as_ref());
                        process::exit(1);
                    }
                    (Err(RecvTimeoutError::Timeout), None) => {}
                    (Err(RecvTimeoutError::Disconnected), _) => return,
                }
            }
        });
        Self(sender)
    }

    fn run<R>(&self, input: &[u8], parse: impl FnOnce(&[u8]) -> R) -> R {
        let _ = self.0.send(Some(input.to_vec()));
        let mut outcome = None;
        let used = allocation_counter::measure(|| {
            outcome = catch_unwind(AssertUnwindSafe(|| parse(input))).ok();
        });
        let _ = self.0.send(None);
        let held = used.bytes_max;
        assert!(held <= MEMORY_CAP, "{held} bytes held for {}", shown(input));
        outcome.unwrap_or_else(|| panic!("a panic on {}", shown(input)))
    }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// As a literal, to paste into a test.
fn shown(input: &[u8]) -> String {
    format!("b\"{}\"", input[..input.len().min(4096)].escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "a panic on")]
    fn a_trusted_index_is_found() {
        fuzz(&[[1u8, 7]], |bytes| Ok::<_, ()>(bytes[bytes[0] as usize]));
    }

    #[test]
    #[should_panic(expected = "bytes held")]
    fn a_trusted_length_is_found() {
        fuzz(&[[3u8, 0, 0, 0]], |bytes| {
            let length = bytes.first_chunk().map(|word| u32::from_le_bytes(*word));
            length.map(|n| Vec::<u8>::with_capacity(n as usize)).ok_or(())
        });
    }
}
