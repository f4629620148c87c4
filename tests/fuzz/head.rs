//! Any data, through the function that changes the head of an answer. `scripts/fuzz` runs it.
#![no_main]

#[path = "../../src/os/linux/last_answers/head/mod.rs"]
mod head;
#[path = "../../src/os/linux/last_answers/head/testing.rs"]
mod testing;

use head::{Head, read};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    testing::check(data);
});
