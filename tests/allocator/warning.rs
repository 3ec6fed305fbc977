use crate::{Bench, MIB, hopper, on};
use oversub::MemoryKind::{Device, Managed, Pinned};
use oversub::{AllocError, ManagedPolicy, OnOversubscription, check_capacity};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};

const CAPACITY: usize = 10 * MIB;

/// Lets managed memory past capacity, and gives each warning's bytes needed and free.
fn listen(bench: &Bench) -> Receiver<(usize, usize)> {
    let (sender, warnings) = channel();
    bench.allocator.set_managed_policy(ManagedPolicy::Over).unwrap();
    bench.allocator.set_on_oversubscription(OnOversubscription::call(move |warning| {
        sender.send((warning.needed as usize, warning.free as usize)).unwrap();
    }));
    warnings
}

/// libgpuarray wanted a warning that is not chatty.
#[test]
fn it_comes_once_and_again_only_after_a_clear_fall() {
    on(&hopper(), |bench| {
        let warnings = listen(bench);
        let mut held = Vec::new();
        let mut go_to = |mebibytes| {
            held.resize_with(mebibytes, || bench.bytes(Managed, MIB).unwrap());
            warnings.try_iter().collect::<Vec<_>>()
        };
        assert_eq!(go_to(10), []);
        assert_eq!(go_to(14), [(11 * MIB, CAPACITY)]);
        for mebibytes in [10, 11, 9, 12, 9, 11, 8, 10] {
            assert_eq!(go_to(mebibytes), [], "at {mebibytes} MiB");
        }
        assert_eq!(go_to(11), [(11 * MIB, CAPACITY)]);
    });
}

#[test]
fn rounding_cached_blocks_and_pinned_memory_never_cause_it() {
    on(&hopper(), |bench| {
        let warnings = listen(bench);
        let _pinned = bench.bytes(Pinned, 2 * CAPACITY).unwrap();
        drop(bench.bytes(Managed, 4 * MIB).unwrap());
        let _device = bench.bytes(Device, 512).unwrap();
        let _to_the_last_byte = bench.bytes(Managed, CAPACITY - 512).unwrap();
        assert_eq!(warnings.try_recv().ok(), None);
        let _one_more = bench.bytes(Managed, 1).unwrap();
        assert_eq!(warnings.try_recv(), Ok((CAPACITY + 1, CAPACITY)));
    });
}

#[test]
fn capacity_follows_what_the_rest_of_the_program_takes() {
    on(&hopper(), |bench| {
        let warnings = listen(bench);
        let others = bench.stream.alloc_zeros::<u8>(4 * MIB).unwrap();
        let _first = bench.bytes(Managed, 5 * MIB).unwrap();
        assert_eq!(bench.allocator.capacity(), Ok(6 * MIB as u64));
        drop(others);
        bench.stream.synchronize().unwrap();
        let _second = bench.bytes(Managed, 5 * MIB).unwrap();
        assert_eq!(warnings.try_recv().ok(), None);
    });
}

#[test]
fn a_callback_may_use_the_allocator() {
    on(&hopper(), |bench| {
        let (allocator, (sender, kinds)) = (bench.allocator.clone(), channel());
        allocator.set_managed_policy(ManagedPolicy::Over).unwrap();
        bench.allocator.set_on_oversubscription(OnOversubscription::call(move |_| {
            allocator.set_on_oversubscription(OnOversubscription::Ignore);
            sender.send(allocator.kind()).unwrap();
        }));
        bench.bytes(Managed, CAPACITY + 1).unwrap();
        assert_eq!(kinds.try_recv(), Ok(Device));
    });
}

struct Recorder(Mutex<Vec<String>>);

impl log::Log for Recorder {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let line = format!("{} {} {}", record.level(), record.target(), record.args());
        self.0.lock().unwrap().push(line);
    }

    fn flush(&self) {}
}

#[test]
fn it_goes_to_the_log_unless_silence_or_an_error_is_chosen() {
    static LOG: Recorder = Recorder(Mutex::new(Vec::new()));
    let rig = hopper();
    let ran = on(&rig, |bench| {
        log::set_logger(&LOG).unwrap();
        log::set_max_level(log::LevelFilter::Trace);
        let warning = check_capacity(11 * MIB as u64, CAPACITY as u64).unwrap();
        bench.allocator.set_managed_policy(ManagedPolicy::Over).unwrap();
        bench.bytes(Managed, 11 * MIB).unwrap();
        bench.allocator.set_on_oversubscription(OnOversubscription::Ignore);
        bench.bytes(Managed, 11 * MIB).unwrap();
        bench.allocator.set_on_oversubscription(OnOversubscription::Fail);
        for kind in [Managed, Managed, Device] {
            assert_eq!(
                bench.bytes(kind, 11 * MIB).unwrap_err(),
                AllocError::Oversubscribed(warning)
            );
        }
        assert_eq!(*LOG.0.lock().unwrap(), [format!("WARN oversub {warning}")]);
    });
    if ran {
        assert_eq!(rig.count("cuMemAllocManaged"), 2);
    }
}
