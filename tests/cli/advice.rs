//! Each piece of advice, on a loop that has its fault and on one like it that does not.

use serde_json::Value;

use crate::loops::*;
use crate::support::*;

fn advice<'a>(result: &'a Value, kind: &str) -> Option<&'a Value> {
    result["advice"].as_array().unwrap().iter().find(|advice| advice["kind"] == kind)
}

#[track_caller]
fn check(kind: &str, faulty: Mca, sound: impl IntoIterator<Item = Mca>) -> Value {
    for run in sound {
        let report = run.json();
        assert_eq!(advice(first_result(&report), kind), None, "{}", first_loop(&report)["hex"]);
    }
    let report = faulty.json();
    let result = first_result(&report);
    advice(result, kind).unwrap_or_else(|| panic!("no {kind} in {}", result["advice"])).clone()
}

/// `addss xmm0, [rdi]; movss [rdi], xmm0; add rdi, 4`: every running sum is wanted.
const PREFIX_SUM: &str = "f30f5807f30f11074883c70448ffc975ef";
/// `mulss xmm0, xmm1; addss xmm0, [rdi]; add rdi, 4`: a polynomial.
const HORNER: &str = "f30f59c1f30f58074883c70448ffc975ef";
/// `vaddps ymm0, ymm0, [rdi]; add rdi, 32`.
const VECTOR_SUM: &str = "c5fc58074883c72048ffc975f3";
/// `mov rax, [rax]`.
const LINKED_LIST: &str = "488b0048ffc975f8";

#[test]
fn a_float_reduction() {
    let sound = [PREFIX_SUM, HORNER, VECTOR_SUM].map(on_skylake);
    let advice = check("float-reduction", on_skylake(FLOAT_SUM), sound);
    assert!(advice["cycles_per_iteration"].as_f64().unwrap() < 2.0);
    check("float-reduction", mca(["--hex", ARM_FLOAT_SUM, "--arch", "V2"]), []);
}

#[test]
fn a_chain_that_more_accumulators_would_break() {
    // imul rax, [rdi]; add rdi, 8. Then the same into four registers.
    let one = on_skylake("480faf074883c70848ffc975f3");
    let four = "480faf07480faf5f08480faf5710480faf77184883c72048ffc975e4";
    check("accumulators", one, [four, SQUARE, HORNER, LINKED_LIST].map(on_skylake));
    check("accumulators", on_skylake(VECTOR_SUM), []);
    // A maximum: twice mov edx, [rdi+n]; cmp edx, esi; cmova esi, edx. Then add rdi, 8.
    check("accumulators", on_skylake("8b1739f20f47f28b570439f20f47f24883c70848ffc975e8"), []);
}

#[test]
fn a_chain_that_they_would_not() {
    check("recurrence", on_skylake(HORNER), [FLOAT_SUM, NOPS, LINKED_LIST].map(on_skylake));
    // mov rax, [rax]; add rax, [rdi]; add rdi, 8: an addition on the way makes it no sum.
    check("pointer-chase", on_skylake("488b004803074883c70848ffc975f1"), []);
    check("pointer-chase", on_skylake(LINKED_LIST), [FLOAT_SUM, COPY].map(on_skylake));
}

#[test]
fn a_list_could_be_a_vec_and_a_walk_through_a_table_could_not() {
    let suggests_a_vec =
        |code| check("pointer-chase", on_skylake(code), []).to_string().contains("`Vec`");
    assert!(suggests_a_vec(LINKED_LIST));
    // mov rax, [rdi+rax*8]
    assert!(!suggests_a_vec("488b04c748ffc975f7"));
    // mov rax, [rax]; add rax, [rdi]; add rdi, 8
    assert!(!suggests_a_vec("488b004803074883c70848ffc975f1"));
}

#[test]
fn a_chain_through_memory() {
    // add [rdi], rax. Then the same with add rdi, 8.
    check("memory-chain", on_skylake("48010748ffc975f8"), [on_skylake("4801074883c70848ffc975f4")]);
}

#[test]
fn failed_forwarding() {
    // mov [rdi], eax; mov rax, [rdi]. Then the wide store with the narrow load.
    let sound = [on_skylake("4889078b0748ffc975f6")];
    check("failed-forwarding", on_skylake("8907488b0748ffc975f6"), sound);
}

#[test]
fn a_false_dependency() {
    // popcnt rax, [rdi]; add rdi, 8. Then the same after xor eax, eax.
    const POPCNT: &str = "f3480fb8074883c70848ffc975f2";
    let sound =
        [on_skylake("31c0f3480fb8074883c70848ffc975f0"), mca(["--hex", POPCNT, "--arch", "ICL"])];
    check("false-dependency", on_skylake(POPCNT), sound);
    // cvtsi2sd xmm0, rcx; mulsd xmm0, xmm1; movsd [rdi+rcx*8], xmm0
    let converts = on_skylake("f2480f2ac1f20f59c1f20f1104cf48ffc975ed");
    // seta al; imul eax, eax
    let sets_a_byte = on_skylake("0f97c00fafc048ffc975f5");
    check("false-dependency", converts, [on_skylake(HORNER), sets_a_byte]);
}

#[test]
fn placement() {
    let at = |arch, offset| mca(["--hex", ADDS, "--arch", arch, "--alignment-offset", offset]);
    let advice = check("jcc-erratum", at("SKL", "15"), [at("SKL", "0"), at("RKL", "15")]);
    assert_contains(advice["message"].as_str().unwrap(), "-x86-branches-within-32B-boundaries");
    let one_line_a_cycle = |offset| at("SKL", offset).args(["--set", "uop_cache_reads=1"]);
    let advice = check("placement", one_line_a_cycle("60"), [one_line_a_cycle("0")]);
    assert_contains(advice["message"].as_str().unwrap(), "-align-loops=64");
}

#[test]
fn the_moves_of_spills_go_with_them() {
    let registers = "rbx rcx rdx rbp rdi r8 r9 r10 r11 r12 r13 r14 r15".split(' ');
    let kept = registers.map(|it| format!("add {it}, rsi\n"));
    let spilt =
        (0..30).map(|it| format!("mov rax, [rsp+8*{it}]\nnot rax\nmov [rsp+8*{it}], rax\n"));
    let source = format!("f: {}dec rsi\njnz f\nret\n", kept.chain(spilt).collect::<String>());
    let advice = check("spill", mca(["--file", "-", "--arch", "ICL"]).stdin(source), []);
    // 44 uops are left, for four ports.
    assert!((11.0..12.5).contains(&advice["cycles_per_iteration"].as_f64().unwrap()), "{advice}");
}

#[test]
fn a_jump_through_a_table_is_not_free_on_sorted_data() {
    let arms = (0..4).map(|it| format!(".L{it}: add rdx, {it}\ninc rdi\ndec rsi\njnz f\nret\n"));
    let source = format!(
        ".globl f\nf: movzx eax, byte ptr [rdi]\nand eax, 3\njmp qword ptr [8*rax + .Ltable]\n{}\
         .section .rodata\n.Ltable: .quad .L0, .L1, .L2, .L3\n",
        arms.collect::<String>()
    );
    let promised = |bubble: &str| {
        let run = mca(["--file", "-", "--arch", "ZEN3", "--branches", "random", "--set", bubble]);
        check("mispredictions", run.stdin(&*source), [])["cycles_per_iteration"].as_f64().unwrap()
    };
    assert!(promised("indirect_bubble=2") > promised("indirect_bubble=0") + 1.5);
}

#[test]
fn sse2_on_a_core_with_avx2() {
    // movups xmm0, [rdi]; addps xmm0, xmm1; movups [rdi], xmm0; add rdi, 16
    const SSE2: &str = "0f10070f58c10f11074883c71048ffc975ee";
    let sound =
        [mca(["--hex", SSE2, "--arch", "SNB"]), on_skylake(VECTOR_SUM), on_skylake(FLOAT_SUM)];
    check("narrow-vectors", on_skylake(SSE2), sound);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn faults_in_rust_code_are_found_on_their_lines() {
    let target = format!("{}/advice", env!("CARGO_TARGET_TMPDIR"));
    let run = || mca(["--arch", "SKL", "--target-dir", &target]).dir(fixture("advice"));
    let report = run().json();
    let result = |name: &str| {
        let mut functions = report["functions"].as_array().unwrap().iter();
        let function = functions.find(|function| function["name"] == format!("advice::{name}"));
        &function.unwrap_or_else(|| panic!("no {name}"))["loops"][0]["results"][0]
    };
    for (kind, faulty, line, sound) in [
        ("bounds-check", "checked", Some(6), "unchecked"),
        ("float-reduction", "float_sum", Some(16), "integer_sum"),
        ("call", "calling", Some(29), "inlined"),
        ("divide", "dividing", Some(37), "dividing_by_constant"),
        ("spill", "spilling", None, "in_registers"),
    ] {
        let found = advice(result(faulty), kind).unwrap_or_else(|| panic!("no {kind} in {faulty}"));
        assert!(line.is_none_or(|line| found["line"] == line), "{found}");
        assert_eq!(advice(result(sound), kind), None, "{sound}");
    }
    let text = run().args(["checked"]).stdout();
    assert_contains(&text, "\n  help: 2 bounds checks stay in the loop");
    assert_contains(&text, "total = total.wrapping_add(values[values[index] as usize]);");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn each_step_of_the_guide_gets_the_advice_that_it_quotes() {
    let guide = std::fs::read_to_string(repository("docs/guide.md")).unwrap();
    let versions = guide.split("```rust").skip(1).map(|rest| rest.split("```").next().unwrap());
    let source: String =
        versions.enumerate().map(|(n, code)| code.replace("energy", &format!("step{n}"))).collect();
    let dir = package(&source);
    let report = mca(["step0", "step1", "step2", "--arch", "SKL"]).dir(&dir).json();
    let mut last = f64::INFINITY;
    for (step, kind) in ["float-reduction", "divide", "narrow-vectors"].into_iter().enumerate() {
        let result = &report["functions"][step]["loops"][0]["results"][0];
        assert_eq!(result["advice"][0]["kind"], kind);
        let cycles = result["cycles_per_element"].as_f64().unwrap();
        assert!(cycles < last / 2.0, "step {step} takes {cycles} after {last}");
        last = cycles;
    }
    let first_advice = |args: &[&str]| {
        first_result(&mca(args).args(["--arch", "ZEN3"]).dir(&dir).json())["advice"][0]["kind"]
            .clone()
    };
    assert_eq!(first_advice(&["keep_below"]), "branchless");
    assert_eq!(first_advice(&["total_price", "--working-set", "256M"]), "cache-misses");
}

#[test]
fn the_probe_of_a_large_frame_gets_none() {
    // sub rsp, 0x1000; mov qword [rsp], 0; cmp rsp, r11; jne back. Then the same with rdi.
    let probe = on_skylake("4881ec0010000048c70424000000004c39dc75ec");
    check("stride", on_skylake("4881ef0010000048c707000000004c39df75ed"), [probe]);
}
