use super::product::{Input, Plan, Product, Transfer};
use super::*;
use std::collections::BTreeSet;

const PIECE: u64 = 16 << 20;
const RATES: Rates = Rates { link: 50e9, memory: 3e12, moving: 5e9 };

fn address(piece: u64) -> u64 {
    (1 << 40) + piece * PIECE
}

/// A program whose launches each make some passes over one piece.
struct Program {
    uses: Vec<(u64, f64)>,
    on_host: BTreeSet<u64>,
    pieces: u64,
    fitting: u64,
    tuner: Tuner,
}

impl Program {
    /// What was allocated last starts on the host.
    fn new(pieces: u64, fitting: u64, uses: impl IntoIterator<Item = (u64, f64)>) -> Self {
        let (uses, on_host) = (uses.into_iter().collect(), (fitting..pieces).collect());
        Self { uses, on_host, pieces, fitting, tuner: Tuner::default() }
    }

    fn trace(&self, age: f64) -> Trace {
        let launch = |&(piece, passes): &(u64, f64)| Launch {
            function: passes.to_bits(),
            grid: 1,
            is_tiled: false,
            follows_wait: false,
            seconds: match self.on_host.contains(&piece) {
                true => passes * PIECE as f64 / RATES.link,
                false => 2e-5,
            },
            operands: vec![Operand {
                address: address(piece),
                bytes: PIECE,
                extent: Extent::AtMost,
                slot: 0,
            }],
        };
        let state = |piece| PieceState {
            address: address(piece),
            bytes: PIECE,
            is_on_host: self.on_host.contains(&piece),
            is_movable: true,
        };
        let launches: Vec<_> = self.uses.iter().map(launch).collect();
        let seconds = launches.iter().map(|it| it.seconds).sum();
        let pieces = (0..self.pieces).map(state).collect();
        Trace { pieces, launches, seconds, age, capacity: self.fitting * PIECE, rates: RATES }
    }

    fn apply(&mut self, decision: &Decision) -> usize {
        let piece = |at: &u64| (at - address(0)) / PIECE;
        assert!(decision.to_host.iter().all(|it| self.on_host.insert(piece(it))));
        assert!(decision.to_device.iter().all(|it| self.on_host.remove(&piece(it))));
        assert!(self.pieces - self.on_host.len() as u64 <= self.fitting);
        decision.to_host.len() + decision.to_device.len()
    }

    fn step(&mut self, age: f64) -> usize {
        let decision = self.tuner.decide(&self.trace(age));
        self.apply(&decision)
    }

    fn settle(&mut self) {
        assert!((0..20).any(|_| self.step(60.0) == 0), "it never stopped moving");
    }
}

#[test]
fn what_is_not_used_goes_to_the_host_and_comes_back_in_the_next_phase() {
    let mut program = Program::new(10, 7, (3..10).map(|piece| (piece, 1.0)));
    program.settle();
    assert_eq!(program.on_host, [0, 1, 2].into());
    program.uses = (0..7).map(|piece| (piece, 1.0)).collect();
    program.settle();
    assert_eq!(program.on_host, [7, 8, 9].into());
    (program.fitting, program.uses) = (10, (0..10).map(|piece| (piece, 1.0)).collect());
    program.settle();
    assert!(program.on_host.is_empty());
}

#[test]
fn a_kernel_that_is_seen_to_read_again_gets_its_data_back() {
    let mut program =
        Program::new(8, 6, (0..8).map(|piece| (piece, if piece < 4 { 1.0 } else { 9.0 })));
    program.settle();
    assert!(program.on_host.iter().all(|&piece| piece < 4), "{:?}", program.on_host);
}

#[test]
fn the_hot_end_of_a_table_is_found_by_trying_the_rest() {
    let mut program = Program::new(100, 90, []);
    for _ in 0..10 {
        let passes = |&piece: &u64| if piece < 90 { 0.1 } else { 20.0 };
        let seconds =
            2e-3 + program.on_host.iter().map(passes).sum::<f64>() * PIECE as f64 / RATES.link;
        let table =
            Operand { address: address(0), bytes: 100 * PIECE, extent: Extent::AtMost, slot: 0 };
        let launches = vec![Launch { seconds, operands: vec![table], ..Launch::default() }];
        let decision = program.tuner.decide(&Trace { launches, seconds, ..program.trace(60.0) });
        program.apply(&decision);
    }
    assert!(program.on_host.iter().all(|&piece| piece < 90), "{:?}", program.on_host);
}

#[test]
fn a_long_gemm_has_its_output_on_the_host_before_its_second_input() {
    let mut program = Program::new(30, 18, []);
    program.on_host = [9, 19].into_iter().chain(20..30).collect();
    let operand = |first, extent| Operand {
        address: address(first),
        bytes: 10 * PIECE,
        extent,
        slot: first as u32,
    };
    let operands = vec![
        operand(0, Extent::Whole),
        operand(10, Extent::Times(8)),
        operand(20, Extent::Times(1)),
    ];
    let launches = vec![Launch { seconds: 0.03, operands, ..Launch::default() }];
    let decision = program.tuner.decide(&Trace { launches, seconds: 0.03, ..program.trace(60.0) });
    program.apply(&decision);
    assert_eq!(program.on_host, [8, 9].into_iter().chain(20..30).collect());
}

#[test]
fn equal_pieces_are_spread_through_the_step() {
    let mut program = Program::new(160, 144, (0..160).map(|piece| (piece, 1.0)));
    assert!(program.step(60.0) > 0);
    assert_eq!(program.on_host.iter().map(|it| it / 10).collect::<Vec<_>>(), Vec::from_iter(0..16));
}

#[test]
fn what_is_read_once_stays_on_the_gpu_shortly_before_a_wait() {
    let mut program = Program::new(160, 140, (0..160).map(|piece| (piece, 1.0)));
    let mut trace = program.trace(60.0);
    trace.launches.iter_mut().for_each(|launch| launch.operands[0].extent = Extent::Once);
    trace.launches[20].follows_wait = true;
    let decision = program.tuner.decide(&trace);
    program.apply(&decision);
    assert_eq!(
        program.on_host.iter().map(|it| (it - 20) / 6).collect::<Vec<_>>(),
        Vec::from_iter(0..20)
    );
}

#[test]
fn the_host_gets_what_each_gemm_can_hide_before_any_other_piece() {
    let mut program = Program::new(40, 36, []);
    let gemm = |index: u64| {
        let extent = if index < 4 { Extent::Overlapped } else { Extent::Once };
        let input = Operand { address: address(5 * index), bytes: 5 * PIECE, extent, slot: 0 };
        Launch { function: index, seconds: 3e-4, operands: vec![input], ..Launch::default() }
    };
    let launches = (0..8).map(gemm).collect();
    let decision = program.tuner.decide(&Trace { launches, seconds: 4e-3, ..program.trace(60.0) });
    program.apply(&decision);
    assert_eq!(program.on_host, [4, 9, 14, 19].into());
}

#[test]
fn nothing_moves_until_staying_has_cost_as_much() {
    let mut program = Program::new(10, 7, (3..10).map(|piece| (piece, 1.0)));
    let early = program.tuner.decide(&program.trace(0.0));
    let due = early.due_in.unwrap();
    assert_eq!(program.apply(&early), 0);
    assert!(due >= 6.0 * PIECE as f64 / RATES.moving);
    assert_eq!([program.step(0.99 * due), program.step(1.01 * due)], [0, 6]);
}

#[test]
fn what_one_move_saves_pays_for_the_next() {
    let due = |speed_up: f64| {
        let mut program = Program::new(10, 7, (3..10).map(|piece| (piece, 1.0)));
        let seconds = program.trace(0.0).seconds / speed_up;
        program.step(60.0);
        program.uses = (0..7).map(|piece| (piece, 1.0)).collect();
        program.tuner.decide(&Trace { seconds, ..program.trace(0.0) }).due_in.unwrap()
    };
    assert!(due(9.0) < due(1.1) / 4.0);
}

#[test]
fn a_move_is_undone_only_if_both_the_step_and_its_launches_slowed() {
    let on_host_after = |step: f64, launches: f64| {
        let mut program = Program::new(10, 7, (3..10).map(|piece| (piece, 1.0)));
        let before = program.trace(60.0).seconds;
        program.step(60.0);
        let mut after = Trace { seconds: step * before, ..program.trace(60.0) };
        after.launches.iter_mut().for_each(|it| it.seconds = launches * before / 7.0);
        let decision = program.tuner.decide(&after);
        program.apply(&decision);
        program.on_host
    };
    assert_eq!(on_host_after(2.0, 2.0), [7, 8, 9].into());
    assert_eq!(on_host_after(2.0, 1.0), [0, 1, 2].into(), "the CPU was slow");
    assert_eq!(on_host_after(1.0, 2.0), [0, 1, 2].into(), "streams ran side by side");
}

#[test]
fn any_program_settles_within_capacity_and_shared_pieces_stay() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let pieces = random.u64(2..60);
        let uses: Vec<_> = (0..random.usize(1..200))
            .map(|_| (random.u64(..pieces), random.choice([1.0, 2.0, 8.0]).unwrap()))
            .collect();
        let mut program = Program::new(pieces, random.u64(..pieces), uses);
        let mut trace = program.trace(60.0);
        trace.pieces.iter_mut().step_by(2).for_each(|piece| piece.is_movable = false);
        let decision = Tuner::default().decide(&trace);
        let mut moved = decision.to_host.iter().chain(&decision.to_device);
        assert!(moved.all(|at| (at - address(0)) / PIECE % 2 == 1), "seed {seed}");
        program.settle();
        assert!(program.trace(0.0).seconds <= trace.seconds * 1.1, "seed {seed}");
    }
}

/// A launch for each letter, at the address of the same place in `places`.
fn period_of(kernels: &str, places: &str) -> Option<usize> {
    let launch = |(kernel, place): (u8, u8)| Launch {
        function: kernel.into(),
        operands: vec![Operand {
            address: address(place.into()),
            bytes: 1,
            extent: Extent::AtMost,
            slot: 0,
        }],
        ..Launch::default()
    };
    period(&kernels.bytes().zip(places.bytes()).map(launch).collect::<Vec<_>>())
}

#[test]
fn the_step_is_found_and_not_its_inner_loop() {
    let step = "abxyxyxyxycd";
    let found = |text: &str| period_of(text, text);
    assert_eq!(found(&format!("start{step}{step}abxyxyxy")), Some(step.len()));
    assert_eq!(found(&format!("{step}abxy")), Some(step.len()));
    assert_eq!([found(step), found(""), found("aaaa")], [None, None, Some(1)]);
}

#[test]
fn a_step_covers_all_of_the_memory_and_survives_a_stale_address() {
    let places = "abcdefghijklmnopqrstuvwx";
    let one_kernel = "k".repeat(100);
    assert_eq!(period_of(&one_kernel, places), None);
    assert_eq!(period_of(&one_kernel, &places.repeat(3)), Some(places.len()));
    assert_eq!(period_of("ffffbbbbffff", "abcddcbaxyab"), None);
    assert_eq!(period_of("bbffffbbbb", "baabcdabdc"), None);
    let stale = places.replace('e', "?") + places;
    assert_eq!(period_of(&places.repeat(2), &stale), Some(places.len()));
}

#[test]
fn two_large_inputs_are_not_both_left_on_the_host() {
    let mut inputs = [1 << 40, 1 << 41].map(|base| input(base, 16384, 16384, true, 0));
    inputs[0].on_host.push(1 << 40..(1 << 40) + PIECE);
    let product = Product { inputs, k: 16384, batch: 1, may_cut_batch: true };
    assert_eq!(product.extents(PIECE, 256 << 20), [Extent::Overlapped, Extent::Times(4)]);
    assert_eq!(product.extents(PIECE, 1 << 30), [Extent::Overlapped; 2]);
}

fn input(base: u64, width: u64, k: u64, is_k_major: bool, padding: u64) -> Input {
    let (leading, columns) = if is_k_major { (k + padding, width) } else { (width + padding, k) };
    let (stride, on_host) = (leading * columns, Vec::new());
    Input { address: base, element: 2, leading, width, is_k_major, stride, may_cut: true, on_host }
}

#[test]
fn a_product_that_reads_its_input_once_is_left_alone() {
    let mut weights = input(1 << 40, 4096, 4096, true, 0);
    weights.on_host.push(weights.address..weights.address + PIECE);
    let plan = |columns| {
        let inputs = [weights.clone(), input(1 << 41, columns, 4096, true, 0)];
        Product { inputs, k: 4096, batch: 1, may_cut_batch: true }.plan(2 * PIECE, 8 * PIECE)
    };
    assert!(plan(1).is_none());
    let steps = plan(2048).unwrap().steps;
    let copied: Vec<_> = steps.iter().map(|it| it.strips[0].transfer.map(|it| it.width)).collect();
    assert_eq!(copied, [None, Some(PIECE * 3 / 4), Some(PIECE / 4)], "the last strip is narrow");
}

#[test]
fn a_plan_computes_each_element_once_from_the_right_copies() {
    let mut planned = 0;
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (k, batch) = (random.u64(1..3000), random.choice([1, 1, 1, 5]).unwrap());
        let inputs = [1 << 40, 1 << 41].map(|base| {
            let (base, width) = (base + 2 * random.u64(..999), random.u64(1..9000));
            Input {
                may_cut: random.u8(..5) > 0,
                ..input(base, width, k, random.bool(), random.u64(..9))
            }
        });
        let mut product = Product { inputs, k, batch, may_cut_batch: random.bool() };
        for index in 0..2 {
            let (start, span) =
                (product.inputs[index].address, product.span(&product.inputs[index]));
            let cuts: BTreeSet<_> =
                (0..random.usize(..9)).map(|_| start + random.u64(..=span)).collect();
            product.inputs[index].on_host =
                Vec::from_iter(cuts).chunks_exact(2).map(|it| it[0]..it[1]).collect();
        }
        let limit = random.u64(1 << 20..128 << 20);
        let Some(mut plan) = product.plan(4 << 20, limit) else { continue };
        planned += 1;
        assert!(plan.workspace_bytes <= limit, "seed {seed}");
        let alignments = |plan: &Plan| Vec::from_iter(plan.transfers().map(|it| it.to % 1024));
        if random.bool() {
            let before = alignments(&plan);
            plan.workspace_bytes = limit;
            plan.mirror(limit);
            assert_eq!(alignments(&plan), before, "seed {seed}");
        }
        let end = |it: &Transfer| it.to + (it.count - 1) * it.to_pitch + it.width;
        let (mut area, mut corners) = (0, BTreeSet::new());
        for step in &plan.steps {
            let [a, b] = step.strips;
            area += a.width * b.width * (step.items.end - step.items.start);
            assert!(corners.insert((a.start, b.start, step.items.start)), "seed {seed}");
            if let (Some(a), Some(b)) = (a.transfer, b.transfer) {
                let (a, b) = (a.room(), b.room());
                assert!(a.end <= b.start || b.end <= a.start, "seed {seed}");
            }
            for (strip, input) in step.strips.iter().zip(&product.inputs) {
                let across = if input.is_k_major { input.leading } else { 1 };
                let first = step.items.start * input.stride + strip.start * across;
                assert_eq!(strip.address, input.address + 2 * first, "seed {seed}");
                assert!(strip.start + strip.width <= input.width, "seed {seed}");
                if let Some(it) = strip.transfer {
                    let last = it.from + (it.count - 1) * it.from_pitch + it.width;
                    assert!(
                        it.from == strip.address && last <= input.address + product.span(input)
                    );
                    assert!(it.room().start <= it.to && end(&it) <= it.room().end, "seed {seed}");
                    assert!(it.room().end <= plan.workspace_bytes, "seed {seed}");
                }
            }
        }
        assert_eq!(area, product.inputs[0].width * product.inputs[1].width * batch, "seed {seed}");
    }
    assert!(planned > 500, "{planned}");
}
