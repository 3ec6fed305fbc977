//! What imported figures mean, and posts of UnifiedMemoryPerf with their usual damage.

use super::*;

const POST: &str = include_str!("../../../tests/fixtures/import/unified.txt");
const DEVICE: &str = "GPU Device 0: \"Turing\" with compute capability 7.5\n";
const AVERAGE: &str = "Average of 20 measurements in (ms)";
const DEVIATION: &str = "Standard Deviation as % of average of 20 measurements";
const TURING: &str = "Turing (compute capability 7.5)";

fn gpus(text: &str, given: &[&str]) -> Vec<String> {
    import(text, given).unwrap().runs.into_iter().map(|(machine, _)| machine.gpu).collect()
}

/// The fixture's table alone, with other figures.
fn other_table() -> String {
    POST[POST.find("Size_KB").unwrap()..].replace('.', "9.")
}

fn query(model: &str, capability: &str) -> String {
    format!(
        "Device 0: \"{model}\"\n  CUDA Capability Major/Minor version number:    {capability}\n"
    )
}

#[test]
fn each_column_goes_to_its_strategy_and_the_rest_are_kept_apart() {
    let Import { runs, remarks } = import(POST, &[]).unwrap();
    let [(machine, figures)] = &runs[..] else { panic!("{runs:?}") };
    assert_eq!((machine.source, machine.workload), (Source::Imported, Workload::UnifiedMemoryPerf));
    assert_eq!(machine.gpu, TURING);
    assert_eq!(machine.compute_capability, Some(ComputeCapability(7, 5)));
    let at_64 = figures.rows.iter().filter(|row| row.case.shape == Shape::square(64));
    let times: Vec<_> = at_64.map(|row| (row.case.strategy, row.first.unwrap())).collect();
    let expected = [
        (Strategy::Device, 0.055555),
        (Strategy::Pinned, 0.077777),
        (Strategy::ZeroCopy, 0.044444),
        (Strategy::Managed, 0.033333),
        (Strategy::ManagedPrefetch, 0.011111),
    ];
    assert_eq!(times, expected.map(|(strategy, mean)| (strategy, Figure::without_spread(mean))));
    let unmapped = str::from_utf8(figures.unmapped.as_ref().unwrap()).unwrap();
    assert!(unmapped.starts_with("column,n,first_s\nUMhntAs,32,0.000222\nCpAsync,32,0.000666\n"));
    assert_eq!((figures.rows.len(), unmapped.lines().count()), (15, 10));
    assert_says(remarks.join("\n"), "kept in unmapped.csv");
    assert_says(remarks.join("\n"), "--gpu NAME names it");
}

#[test]
fn damaged_posts_give_the_clean_result() {
    let table = |title, what: &str| format!("{title}\nPrinting {what}\n{}", other_table());
    let partial = table("CPU Access Time For matrixMultiplyPerf", AVERAGE);
    let rates = table("Overall Time For matrixMultiplyPerf", &AVERAGE.replace("(ms)", "(MB/s)"));
    let verbose =
        "Verbose mode, printing all results for X\nInstance\t4\t16\t64\n0\t1.000\t2.000\t3.000\n";
    let legend = "\"UMhint\", // With Hints\n\"0Copy\", // Zero Copy\nSize_KB is one matrix, for UMhint and all\n";
    let posts = [
        POST.replace('\t', " "),
        POST.replace('\t', ""),
        POST.replace('\t', "\u{a0}").replace('\n', "\r\n\r\n"),
        POST.replace("\t  ", ",").replace("\t ", ",").replace('\t', ","),
        POST.replace('\t', ";").replace('.', ","),
        POST.replace("Printing", &format!("{legend}Printing")),
        POST.replace("\n16\t", "\nkubelet: probe took 0.5 s\n16\t"),
        POST.replace("Overall", &format!("{partial}\nOverall")),
        POST.to_owned() + &table("", DEVIATION),
        POST.to_owned() + verbose,
        format!("{POST}\n{rates}"),
        format!("{POST}\nbandwidthTest-H2D, Bandwidth = 6.2 GB/s, Time = 0.005 s, Size = 1.5 MB\n"),
        each_line(
            POST,
            |line| if line.starts_with("Size_KB") { String::new() } else { line.to_owned() },
        ),
        each_line(POST, |line| format!(">     {line}")),
        each_line(POST, |line| format!("| 1700000000000 | {line}   |")),
        each_line(POST, |line| format!("| 1700000000.125 | {line}")),
        each_line(POST, |line| format!("| 2001-02-03 04:05:06.789 | {line} | stream 1 |")),
        each_line(POST, |line| format!("2001-02-03T04:05:06.789Z \x1b[0m{line}")),
        each_line(POST, |line| format!("[   12.345678] Feb 3 04:05:06 node 7: {line}")),
        each_line(POST, |line| format!("| {} |", line.replace('\t', " | "))),
    ];
    let clean = import(POST, &[]).unwrap().runs.remove(0);
    for post in posts {
        let runs = import(&post, &[]).unwrap_or_else(|bad| panic!("{bad}\n{post}")).runs;
        let [(machine, figures)] = &runs[..] else { panic!("{} runs in {post}", runs.len()) };
        let read = (machine, &figures.rows, &figures.unmapped);
        assert_eq!(read, (&clean.0, &clean.1.rows, &clean.1.unmapped), "{post}");
    }
}

#[test]
fn the_header_says_which_column_is_which() {
    let swapped = POST.replace("MemCopy", "?").replace("UMhint", "MemCopy").replace('?', "Novel");
    let figures = import(&swapped, &[]).unwrap().runs.remove(0).1;
    let Row { case, first, .. } = figures.rows[0];
    assert_eq!((case.strategy, first.unwrap().median), (Strategy::Device, 0.000111));
    assert_says(String::from_utf8(figures.unmapped.unwrap()).unwrap(), "Novel,32,0.000555");
}

#[test]
fn nothing_but_a_whole_table_of_overall_times_is_the_result() {
    for (from, to, cause) in [
        ("Overall", "CPU Access", "only partial times"),
        ("(ms)", "(MB/s)", "only partial times, bandwidths"),
        (AVERAGE, DEVIATION, "deviations"),
        ("Overall Time For matrixMultiplyPerf", "", "line 10: this table could hold any quantity"),
        ("Printing Average of 20 measurements in (ms)", "", "could hold any quantity"),
        ("\t 22.222", "", "line 11: the table has 8 columns after the size, but this row has 7"),
        (&POST[POST.find("33.333\t444").unwrap()..], "\n", "line 12: the table has 8"),
        ("888.888\n", "8", "line 12: \"8\" is cut short"),
        ("44.444\t 55", "nan\t 55", "line 11: \"nan\" is not a possible time"),
        ("11.111", "-2.000", "not a possible time"),
        ("  0.111", "  0.000", "not a possible time"),
        ("\n16\t", "\n17\t", "no square f32 matrix takes 17 KB"),
        ("\n64\t", "\n16\t", "a second time"),
        (DEVICE, "", "name it with --gpu"),
    ] {
        assert_says(import(POST.replace(from, to), &[]).expect_err(cause), cause);
    }
    let Import { runs, remarks } = import(format!("{POST}{}", other_table()), &[]).unwrap();
    assert_eq!(runs.len(), 1);
    assert_says(&remarks[0], "left out: line 14");
}

#[test]
fn with_a_unit_a_table_that_lost_its_headings_is_the_result() {
    let unit = Some(record::table::Unit::Ms);
    let options = Options { gpus: vec!["T4".into()], unit, ..Options::default() };
    let whole = import(POST, &["T4"]).unwrap().runs.remove(0).1.rows;
    for text in [POST, &POST.replace(AVERAGE, ""), &POST[POST.find("Size_KB").unwrap()..]] {
        assert_eq!(Import::parse(text.as_bytes(), &options).unwrap().runs[0].1.rows, whole);
    }
    let deviations = Import::parse(POST.replace(AVERAGE, DEVIATION).as_bytes(), &options);
    assert_says(deviations.unwrap_err(), "deviations");
}

#[test]
fn a_model_comes_from_the_device_query_that_belongs_to_the_run() {
    let (t4, rtx, a10) = (query("Tesla T4", "7.5"), query("RTX 2060", "7.5"), query("A10G", "8.6"));
    let misnamed = POST.replace("Turing", "Hopper").replace("7.5", "8.9");
    for (post, expected) in [
        (POST.replace("Turing", "TITAN RTX"), &["TITAN RTX"][..]),
        (format!("{POST}{t4}{POST}{rtx}"), &["Tesla T4", "RTX 2060"]),
        (format!("{t4}{POST}{rtx}{POST}"), &["Tesla T4", "RTX 2060"]),
        (format!("{POST}{POST}{t4}"), &["Tesla T4", "Tesla T4"]),
        (format!("{POST}{a10}"), &[TURING]),
        (
            format!("{}{rtx}{}", POST.replace("Device 0", "Device 1"), t4.replace("0:", "1:")),
            &["Tesla T4"],
        ),
        (format!("{a10}{}{POST}", rtx.replace("0:", "1:")), &["RTX 2060"]),
        (format!("{a10}{}{}{POST}", rtx.replace("0:", "1:"), t4.replace("0:", "2:")), &[TURING]),
        (format!("{POST}{misnamed}Device 0: \"L4\"\n"), &[TURING, "L4"]),
        (misnamed, &["Ada (compute capability 8.9)"]),
    ] {
        assert_eq!(gpus(&post, &[]), expected, "{post}");
    }
}

#[test]
fn one_name_is_never_given_to_two_gpus() {
    let ampere = POST.replace("7.5", "8.6");
    let (two, nameless) = (format!("{POST}{ampere}{POST}"), POST.replace(DEVICE, ""));
    assert_eq!(gpus(&two, &["T4", "A10G"]), ["T4", "A10G", "T4"]);
    assert_says(import(&two, &["T4"]).unwrap_err(), "each GPU in the file, in this order: Turing");
    assert_says(import(format!("{POST}{nameless}"), &[]).unwrap_err(), "--gpu");
    assert_eq!(gpus(&format!("{POST}{nameless}"), &["T4"]), ["T4", "T4"]);
    assert_eq!(gpus(&(POST.replace("Turing", "T4") + &ampere), &["A10G"]), ["T4", "A10G"]);
    let table = "gpu,strategy,n,ms\nT4,pool,8,1\nL4,pool,8,2\nT4,pool,8,3\n";
    assert_eq!(gpus(table, &[]), ["T4", "L4"]);
}

#[test]
fn a_plain_table_gives_medians_and_a_failure_is_not_hidden_by_good_samples() {
    let table = "strategy,m,n,k,ms,status\n\
        device,2,4,8,9,\ndevice,2,4,8,1,ok\ndevice,2,4,8,2,ok\ndevice,2,4,8,,skipped\n\
        pinned,,4,,1,ok\npinned,,4,,0.5,wrong-result\n";
    let (machine, figures) = import(table, &["GPU"]).unwrap().runs.remove(0);
    let [device, pinned] = &figures.rows[..] else { panic!("{figures:?}") };
    assert_eq!(
        (machine.workload, device.case.dtype, device.case.shape),
        (Workload::External, Dtype::F32, Shape::new(2, 4, 8))
    );
    assert_eq!(device.first, Some(Figure { median: 0.002, interval: Some((0.001, 0.009)) }));
    assert_eq!((pinned.status, pinned.first), (Status::WrongResult, None));
    let times = Vec::from_iter(figures.times.iter().map(|(_, times)| &times[..]));
    assert_eq!(times, [&[0.009, 0.001, 0.002][..], &[0.001]]);
}

#[test]
fn a_post_keeps_the_memory_of_its_own_gpu() {
    let memory = |size| format!("  Total amount of global memory:     {size}\n");
    let t4 = query("Tesla T4", "7.5") + &memory("14931 MBytes (15655829504 bytes)");
    let rtx = query("RTX 2060", "7.5") + &memory("5934 MBytes");
    for (post, expected) in [
        (format!("{POST}{t4}{POST}{rtx}"), &[Some(15_655_829_504), Some(5934 << 20)][..]),
        (format!("{t4}{}", POST.replace("Turing", "Tesla T4")), &[Some(15_655_829_504)]),
        (format!("{t4}{}", POST.replace("Turing", "TITAN RTX")), &[None]),
    ] {
        let runs = import(&post, &[]).unwrap().runs;
        assert_eq!(Vec::from_iter(runs.iter().map(|(it, _)| it.total_bytes)), expected, "{post}");
    }
}
