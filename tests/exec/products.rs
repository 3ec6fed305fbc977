//! Products whose inputs are on the host give what they give with room.

use crate::*;
use fake_cuda::{Call, Fault, When};

/// The program's own.
const CALLS: usize = 6;

/// Runs a product with room and within 3 MiB, and gives the number of calls that reached cuBLAS.
fn same_as_with_room(rig: &Rig, run: fn(&Rig, &str, &str) -> Ran, product: &str) -> usize {
    let line = format!("products {product}");
    let expected = alone(&hopper(), &line).gave(0).stdout;
    let ran = run(rig, "--capacity 3MiB", &line).gave(0).warned_once();
    assert_eq!(ran.stdout, expected, "{product}");
    let names = ["cublasSgemm", "cublasGemm", "cublasLtMatmul"];
    let is_product =
        |call: &Call| call.bytes > 0 && names.iter().any(|it| call.symbol.starts_with(it));
    rig.calls().into_iter().filter(is_product).count()
}

#[test]
fn a_product_in_tiles_is_the_same_by_every_call_and_transposition() {
    for (call, all_ops) in
        [("sgemm", "NN TT"), ("ex", "NN NT TN TT"), ("batched", "NT"), ("lt", "NT TN")]
    {
        for ops in all_ops.split(' ') {
            let product = format!("{call} {ops} 520 500 540 1");
            assert!(same_as_with_room(&hopper(), under, &product) > CALLS, "{product}");
        }
    }
}

#[test]
fn a_batch_gives_the_same_products() {
    assert!(same_as_with_room(&hopper(), under, "batched TN 300 280 320 3") > CALLS);
    same_as_with_room(&hopper(), under, "lt TN 300 280 320 3");
}

#[test]
fn only_large_matrices_behind_arrays_of_pointers_become_single_products() {
    for (shape, is_split) in [("NT 400 290 320 3", true), ("TN 100 140 1600 3", false)] {
        let rig = hopper();
        let calls = same_as_with_room(&rig, under, &format!("arrays {shape}"));
        let is_passed_on = rig.calls().iter().any(|call| call.symbol == "cublasSgemmBatched");
        assert_eq!([calls > 3 * CALLS, !is_passed_on], [is_split; 2], "{shape}: {calls}");
    }
}

#[test]
fn a_product_that_reads_its_large_input_once_is_left_alone() {
    assert_eq!(same_as_with_room(&hopper(), under, "ex TN 100 4 12000 1"), CALLS);
}

#[test]
fn neither_moving_pieces_nor_a_failed_copy_changes_a_product() {
    same_as_with_room(&hopper(), shuffled, "ex NT 520 500 540 1");
    for step in ["cuMemcpy2DAsync", "cuStreamWaitEvent", "cuEventRecord"] {
        let rig = hopper().fault(step, When::Nth(7), Fault::Error(999));
        same_as_with_room(&rig, under, "ex NT 520 500 540 1");
        assert!(rig.calls().iter().any(|call| call.injected), "{step}");
    }
}

#[test]
fn each_caller_gets_the_cublas_that_it_links() {
    let folder = tempfile::tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/exec/programs/two_versions.c");
    let compile = |define: &str, name: &str, needs: Option<&Path>| {
        let (built, mut cc) = (folder.path().join(name), Command::new("cc"));
        cc.args(["-shared", "-fPIC", define, "-o"]).arg(&built).arg(&source).args(needs);
        assert!(cc.status().unwrap().success());
        built
    };
    let callers = [12, 13].map(|it| {
        let cublas = compile(&format!("-DVERSION={it}"), &format!("libcublas.so.{it}"), None);
        compile("-DCALLER", &format!("caller-{it}.so"), Some(&cublas))
    });
    let rig = hopper();
    let ran = checked(&rig, exec(&rig, "").arg(program("two_versions")).args(callers));
    assert_eq!(ran.gave(0).silently().stdout, "12 13 12 13 12 13 ");
}
