#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| oversub::fuzzing::run_files(bytes));
