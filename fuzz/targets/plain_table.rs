#![no_main]

// The second call reaches the rows even where a mutation has spoiled the header.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    oversub::fuzzing::import(bytes);
    oversub::fuzzing::import(&[b"strategy,n,ms\n", bytes].concat());
});
