#![no_main]

// The first line sends every input to the reader of UnifiedMemoryPerf.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| oversub::fuzzing::import(
    &[b"UMhint\n", bytes].concat()
));
