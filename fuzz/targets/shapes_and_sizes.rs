#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| oversub::fuzzing::shapes_and_sizes(text));
