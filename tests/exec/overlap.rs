//! A GEMM's input is copied during the GEMM before it, unless anything between may write it.

use crate::*;
use fake_cuda::{Fault, When};

/// On this clock each copy of an input takes about as long as each product.
const PRODUCT_MICROSECONDS: u64 = 10_000;

/// The simulated time of the two products, which must give what they give with room.
fn microseconds(stream: &str, between: &str) -> u64 {
    let line = format!("overlap {stream} {between}");
    let rig = hopper().simulated_clock().rates("flops=3.355e9,link=2.6e7");
    let ran = under(&rig, "--capacity 8MiB", &line).gave(0).warned_once();
    assert_eq!(ran.number("hash"), alone(&hopper(), &line).gave(0).number("hash"), "{line}");
    ran.number("microseconds")
}

#[test]
fn the_next_input_is_copied_while_this_one_is_multiplied() {
    for stream in ["legacy", "non-blocking"] {
        let [overlapped, in_turn] = ["nothing", "kernel"].map(|it| microseconds(stream, it));
        assert!(overlapped + PRODUCT_MICROSECONDS * 9 / 10 < in_turn, "{overlapped} {in_turn}");
    }
}

#[test]
fn no_copy_overtakes_a_write_to_the_input() {
    for stream in ["legacy", "non-blocking", "blocking"] {
        for between in ["memset", "wait", "output", "stream"] {
            microseconds(stream, between);
        }
    }
    microseconds("blocking", "legacy-event");
}

#[test]
fn random_chains_of_products_are_right_though_a_copy_fails() {
    for seed in 0..6 {
        let (line, failure) = (format!("chains {seed}"), When::Nth(3 + 2 * seed));
        let rig = hopper().fault("cuMemcpyDtoDAsync", failure, Fault::Error(999));
        let ran = under(&rig, "--capacity 8MiB", &line).gave(0);
        assert_eq!(ran.stdout, alone(&hopper(), &line).gave(0).stdout, "{line}");
        assert!(rig.calls().iter().any(|call| call.injected), "{line}");
    }
}
