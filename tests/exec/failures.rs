//! Data stays whole while pieces move, and while the driver fails.

use crate::*;
use fake_cuda::{Fault, When};
use std::time::Duration;

fn each_driver_call_fails_in_turn(run: fn(&Rig, &str, &str) -> Ran) {
    let mut wrong = Vec::new();
    for nth in 1.. {
        let rig = Rig::new(Device::Hopper).memory(MIB).fail_call(nth);
        let (ran, calls) = (run(&rig, "", "failing"), rig.calls());
        let failed = calls.iter().find(|call| call.injected).map(|call| &call.symbol);
        if ran.code != Some(0) || !leaked_memory(&rig).is_empty() {
            wrong.push(format!("{nth}, {failed:?}: {:?} {}", leaked_memory(&rig), ran.stderr));
        }
        if failed.is_none() {
            assert!(calls.iter().any(|call| call.in_host_memory));
            break;
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_failing_call_loses_or_leaks_anything() {
    each_driver_call_fails_in_turn(under);
}

#[test]
fn no_failing_call_loses_or_leaks_anything_while_pieces_move() {
    each_driver_call_fails_in_turn(shuffled);
}

#[test]
fn threads_never_meet_a_piece_that_is_moving() {
    for seed in 0..4 {
        let (rig, summary) = (Rig::new(Device::Hopper).memory(6 * MIB), Summary::new());
        shuffled(&rig, &summary.option(), &format!("stress {seed}")).gave(0);
        assert!(summary.all("moved_bytes")[0] > 0);
        assert_eq!(leaked_memory(&rig), [""; 0]);
    }
}

#[test]
fn a_gpu_that_does_not_come_to_rest_is_waited_for_once() {
    let rig =
        hopper().fault("cuCtxSynchronize", When::Nth(1), Fault::Delay(Duration::from_secs(6)));
    let summary = Summary::new();
    under(&rig, &summary.option(), "take plain 24").gave(0).warned_once();
    assert_eq!(summary.all("moved_bytes"), [0]);
}

#[test]
fn pieces_that_swap_sides_take_over_each_others_memory() {
    let rig = hopper();
    shuffled(&rig, "", "take plain 24").gave(0);
    let mut steps = Vec::from_iter(rig.calls().into_iter().map(|call| call.symbol));
    steps.retain(|it| ["cuMemCreate", "cuMemMap", "cuMemUnmap"].contains(&it.as_str()));
    // One move ends by remapping its piece, and the next maps memory that it did not create.
    assert!(steps.windows(3).any(|it| it == ["cuMemUnmap", "cuMemMap", "cuMemMap"]), "{steps:?}");
}

#[test]
fn a_piece_is_put_back_though_the_first_try_fails_too() {
    let clean = hopper();
    under(&clean, "", "take plain 24").gave(0);
    // The first move unmaps the address at which it filled the new memory, and then its piece.
    let before =
        Vec::from_iter(clean.calls().into_iter().take_while(|it| it.symbol != "cuMemUnmap"));
    for step in ["cuMemMap", "cuMemSetAccess"] {
        let next = before.iter().filter(|call| call.symbol == step).count() as u64 + 1;
        let rig = hopper().fault("cuMemUnmap", When::Nth(2), Fault::Error(999));
        let rig = rig.fault(step, When::Nth(next), Fault::Error(999));
        under(&rig, "", "take plain 24").gave(0);
        assert_eq!(rig.calls().iter().filter(|call| call.injected).count(), 2);
    }
}

#[test]
fn a_move_whose_step_fails_is_given_up() {
    let steps = [
        "cuMemCreate",
        "cuMemMap",
        "cuMemSetAccess",
        "cuMemUnmap",
        "cuMemcpyDtoDAsync",
        "cuStreamSynchronize",
    ];
    for seed in 0..4 {
        let (mut rig, mut random) =
            (Rig::new(Device::Hopper).memory(6 * MIB), fastrand::Rng::with_seed(seed));
        for step in steps {
            let code = if step == "cuMemCreate" { OUT_OF_MEMORY } else { 999 };
            for first in [1, 60] {
                rig = rig.fault(step, When::Nth(random.u64(first..first + 40)), Fault::Error(code));
            }
        }
        shuffled(&rig, "", &format!("stress {seed}")).gave(0);
        assert!(rig.calls().iter().filter(|call| call.injected).count() >= steps.len());
        assert_eq!(leaked_memory(&rig), [""; 0]);
    }
}
