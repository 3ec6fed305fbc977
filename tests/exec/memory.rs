//! Every way to take memory, within capacity and past it.

use crate::*;
use fake_cuda::{Fault, When};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

const WAYS: [&str; 7] =
    ["plain", "pitched", "async", "pool", "created", "captured", "captured-async"];

#[test]
fn what_runs_out_alone_passes_capacity_with_one_warning() {
    for way in WAYS {
        let (rig, summary, line) = (hopper(), Summary::new(), format!("take {way} 24"));
        alone(&hopper(), &line).gave(OUT_OF_MEMORY);
        let pinned = under(&rig, &summary.option(), &line).gave(0).warned_once().number("pinned");
        assert!((8 << 10..=10 << 10).contains(&pinned), "{way}: {pinned} KiB");
        assert_eq!(summary.all("peak_bytes"), [24 * MIB], "{way}");
        assert_eq!(summary.all("peak_host_bytes"), [pinned << 10], "{way}");
        assert_eq!(leaked_memory(&rig), [""; 0], "{way}");
    }
}

#[test]
fn a_new_block_is_on_the_gpu_and_older_ones_make_room() {
    for way in ["plain", "created"] {
        let summary = Summary::new();
        under(&hopper(), &summary.option(), &format!("take {way} 24")).gave(0);
        assert!(summary.all("moved_bytes") >= summary.all("peak_host_bytes"), "{way}");
    }
}

#[test]
fn what_fits_to_the_last_byte_does_not_notice() {
    for way in WAYS {
        let rig = hopper();
        under(&rig, "", &format!("take {way} 16")).gave(0).silently();
        assert!(!rig.calls().iter().any(|call| call.in_host_memory), "{way}");
    }
}

#[test]
fn the_driver_is_reached_by_any_lookup() {
    let rig = Rig::new(Device::Hopper).memory(MIB / 2);
    let by_path = format!("dlopen {}/libcuda.so.1", rig.libraries().display());
    let by_name = ["dlopen libcuda.so", "dlopen libcuda.so.1", &by_path];
    for lookup in
        by_name.into_iter().chain(["v1 11030 0", "v2 12000 1", "v2 13000 2", "nested 13000 2"])
    {
        for call in ["plain", "pitched", "async"] {
            let line = format!("managed {call} {lookup}");
            assert_eq!(alone(&rig, &line).number("answer"), 2);
            assert_eq!(under(&rig, "", &line).warned_once().number("answer"), 0, "{line}");
        }
    }
}

#[test]
fn running_out_is_the_drivers_code_and_harms_nothing() {
    for way in WAYS {
        let limits = [
            (hopper(), "--reserve 0 --host-limit 4MiB", 20),
            (hopper().pinned_limit(4 * MIB), "--reserve 0", 20),
            (hopper(), "--memory device", 16),
            (hopper(), "--memory device --capacity 8MiB", 8),
        ];
        for (rig, options, held) in limits {
            let ran = under(&rig, options, &format!("take {way} 24")).gave(OUT_OF_MEMORY);
            assert_eq!((ran.number("held"), leaked_memory(&rig)), (held, vec![]), "{ran:#?}");
        }
    }
}

#[test]
fn capacity_and_the_reserve_move_the_point_of_spilling() {
    for options in ["--capacity 8MiB", "--reserve 8MiB"] {
        under(&hopper(), options, "take plain 8").gave(0).silently();
        let ran = under(&hopper(), options, "take plain 12").gave(0).warned_once();
        assert_eq!(ran.number("pinned"), 4 << 10, "{options}");
    }
}

#[test]
fn mapped_memory_is_all_on_the_host_and_within_its_limit() {
    let ran = under(&hopper(), "--memory mapped", "take plain 24").gave(0);
    assert_eq!(ran.number("pinned"), 24 << 10);
    let ran = under(&hopper(), "--memory mapped --host-limit 10MiB", "take plain 24");
    assert_eq!(ran.gave(OUT_OF_MEMORY).number("held"), 10);
}

#[test]
fn queries_report_what_is_free_or_what_is_pretended() {
    for (options, before, total) in [("", 16, 17), ("--pretend 64MiB", 64, 64)] {
        let ran = under(&hopper(), options, "traps report_memory").gave(0);
        let found = ["before", "after", "total", "card"].map(|name| ran.number(name));
        assert_eq!(found, [before, before - 4, total, total], "{options}");
    }
}

#[test]
fn each_class_of_gpu_spills_or_runs_as_alone_and_says_why() {
    use Device::*;
    for device in [Pascal, GraceHopper, Mig, Hmm] {
        under(&rig(device), "", "take plain 24").gave(0).warned_once();
    }
    let too_old = hopper().driver_version(12010);
    for rig in [Maxwell, Wsl, Vgpu, Integrated, OldDriver].map(rig).into_iter().chain([too_old]) {
        under(&rig, "", "take plain 16").gave(0).silently();
        let ran = under(&rig, "", "take plain 24").gave(OUT_OF_MEMORY);
        assert_eq!(ran.stdout, alone(&rig, "take plain 24").stdout);
        assert!(ran.stderr.starts_with("oversub: ") && ran.stderr.lines().count() == 1, "{ran:#?}");
    }
}

#[test]
fn the_driver_gets_room_when_it_runs_short() {
    let rig = hopper().fault("cuModuleLoadData", When::Nth(2), Fault::Error(OUT_OF_MEMORY));
    under(&rig, "", "traps a_module_loads_on_a_full_gpu").gave(0);
}

#[test]
fn the_host_limit_covers_every_gpu_and_kind_of_pinned_memory() {
    let line = "traps the_programs_own_pinned_memory_counts";
    under(&hopper().gpus(2), "--host-limit 8MiB", line).gave(0);
}

#[test]
fn the_host_limit_covers_the_commands_processes_while_they_live() {
    let script = r#"mkfifo in out; "$0" plain 22 wait <in >out & exec 3>in 4<out; read _ <&4
        "$0" plain 22; kill -9 $!; wait; "$0" plain 22"#;
    let (rig, folder, summary) = (hopper(), tempfile::tempdir().unwrap(), Summary::new());
    let mut command = exec(&rig, &format!("--reserve 0 --host-limit 8MiB {}", summary.option()));
    let ran =
        checked(&rig, command.current_dir(&folder).args(["sh", "-c", script]).arg(program("take")));
    assert_eq!(ran.gave(0).stdout, "held 18\npinned 2048\nheld 22\npinned 6144\n");
    assert_eq!(summary.all("peak_host_bytes"), [2 * MIB, 6 * MIB]);
}

#[test]
fn another_commands_host_limit_is_its_own() {
    let rig = hopper();
    let mut other = exec(&rig, "--host-limit 10MiB");
    other.args(words("take plain 24 wait")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut other = other.stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(other.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "held 24");
    under(&rig, "--host-limit 10MiB", "take plain 24").gave(0);
    assert!(other.wait().unwrap().success());
}

#[test]
fn the_summary_has_a_line_for_each_gpu() {
    let summary = Summary::new();
    under(
        &hopper().gpus(2),
        &format!("--reserve 0 {}", summary.option()),
        "traps each_gpu_has_its_own_capacity",
    )
    .gave(0)
    .warned_once();
    assert_eq!(summary.all("gpu"), [0, 1]);
    assert_eq!(summary.all("capacity_bytes"), [16 * MIB; 2]);
    assert_eq!(summary.all("peak_bytes"), [12 * MIB, 24 * MIB]);
    assert_eq!(summary.all("peak_host_bytes"), [0, 8 * MIB]);
}
