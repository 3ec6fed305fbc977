//! Threads allocate, free and change settings at random, and hand their buffers to one another.

use crate::{Bench, KINDS, MIB, on, rig};
use fake_cuda::Device;
use fastrand::Rng;
use oversub::ManagedPolicy::{Fit, Off, Over};
use oversub::{AllocError, Buffer, OnOversubscription};
use std::sync::{Mutex, RwLock};
use std::thread;

const THREADS: u64 = 4;
const STEPS: usize = 400;

/// Each with the number that was written to its last element.
type Held = Mutex<Vec<(Buffer<u64>, u64)>>;

#[test]
fn the_ledger_equals_the_drivers_count_throughout() {
    for (seed, device) in [(1, Device::Hopper), (2, Device::Maxwell), (3, Device::Wsl)] {
        on(&rig(device).pinned_limit(8 * MIB as u64), |bench| {
            // Steps overlap one another, but not a comparison, whose two counts must be of one moment.
            let (held, moment) = (Held::default(), RwLock::new(()));
            let work = |mut random: Rng| {
                let own = Bench::new();
                for _ in 0..STEPS {
                    {
                        let _stepping = moment.read().unwrap();
                        (0..random.u8(1..4)).for_each(|_| step(&own, &held, &mut random));
                    }
                    let _still = moment.write().unwrap();
                    check(&own, &held);
                }
            };
            thread::scope(|scope| {
                for index in 0..THREADS {
                    scope.spawn(move || work(Rng::with_seed(seed * THREADS + index)));
                }
            });
            assert!(KINDS.iter().all(|&kind| bench.allocator.usage(kind).peak > 0));
            drop(held);
            bench.allocator.release_cached();
            assert_eq!(KINDS.map(|kind| bench.ledger(kind)), [(0, 0); 3]);
            bench.assert_ledger_is_the_drivers();
        });
    }
}

fn step(Bench { allocator, stream }: &Bench, held: &Held, random: &mut Rng) {
    match random.u8(..40) {
        0 | 1 => {
            _ = allocator.set_managed_policy(random.choice([Off, Fit, Over]).unwrap()).unwrap()
        }
        2..6 => allocator.set_kind(random.choice(KINDS).unwrap()),
        6 => allocator.set_share(random.choice([0.3, 0.7, 1.0, 1.0]).unwrap()).unwrap(),
        7 => allocator.set_on_oversubscription(
            random.choice([OnOversubscription::Ignore, OnOversubscription::Fail]).unwrap(),
        ),
        8 => allocator.release_cached(),
        9..26 => {
            let (len, mark) = ((1 << random.u32(..19)) + random.usize(..3), random.u64(..));
            match allocator.alloc(stream, len) {
                Ok(mut buffer) => {
                    stream.memcpy_htod(&[mark], &mut buffer.view_mut(len - 1..).unwrap()).unwrap();
                    held.lock().unwrap().push((buffer, mark));
                }
                Err(
                    AllocError::OutOfMemory { .. }
                    | AllocError::Refused(_)
                    | AllocError::Oversubscribed(_),
                ) => {}
                Err(error) => panic!("{error}"),
            }
        }
        _ => {
            let mut held = held.lock().unwrap();
            let Some(index) = random.choice(0..held.len()) else { return };
            let (buffer, mark) = held.swap_remove(index);
            drop(held);
            // Otherwise it is freed with its write still queued.
            if random.bool() {
                let last = buffer.view(buffer.len() - 1..).unwrap();
                assert_eq!(stream.clone_dtoh(&last).unwrap(), [mark]);
            }
        }
    }
}

fn check(bench: &Bench, held: &Held) {
    bench.assert_ledger_is_the_drivers();
    let held = held.lock().unwrap();
    for kind in KINDS {
        let sizes = held
            .iter()
            .filter(|(buffer, _)| buffer.kind() == kind)
            .map(|(buffer, _)| 8 * buffer.len());
        let (asked, most) =
            sizes.fold((0, 0), |(asked, most), size| (asked + size, most + size + size / 8 + 512));
        let usage = bench.allocator.usage(kind);
        assert!(
            (asked..=most).contains(&(usage.live as usize)) && usage.live <= usage.peak,
            "{usage:?}"
        );
    }
    if bench.allocator.managed_policy() == Off {
        assert_eq!(bench.ledger(oversub::MemoryKind::Managed).1, 0);
    }
}
