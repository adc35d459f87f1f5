//! `--blocks`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::loops::*;
use crate::support::*;

fn blocks(input: impl Into<Vec<u8>>) -> Mca {
    mca(["--blocks", "-", "--arch", "SKL"]).stdin(input)
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let expected = format!("hex,cycles\n{SQUARE},3.000\n{FLOAT_SUM},4.000\n");
    let clean = format!("hex,offset\n{SQUARE},0\n{FLOAT_SUM},16\n");
    let utf16 = format!("\u{feff}{}", clean.replace(',', "\t"));
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("{SQUARE}\n\n{FLOAT_SUM}"),
        format!("\u{feff}{}\r\n{FLOAT_SUM}\r\n", "0x48,0x0F,0xAF,0xC0,0x48,0xFF,0xC9,0x75,0xF7"),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("Hex\n48,0f,af,c0,48,ff,c9,75,f7\n\"{FLOAT_SUM}\"\n"),
        format!(
            "My loops;;\n;;\nNote;\"HEX\"; Offset \n\"a;\nb\";\"{SQUARE}\";\n;;\n;{FLOAT_SUM};16\n"
        ),
        clean,
    ];
    for input in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let shown = String::from_utf8_lossy(&input).into_owned();
        assert_eq!(blocks(input).stdout(), expected, "{shown:?}");
    }
}

#[test]
fn a_bad_block_gets_an_empty_cell_and_a_line_on_stderr() {
    let output =
        blocks(format!("title\r\nhex,offset\r\nxyz,0\r\n\r\n48,0\r\n90,-1\r\n{SQUARE},0")).exits(0);
    assert_eq!(output.stdout, format!("hex,cycles\nxyz,\n48,\n90,\n{SQUARE},3.000\n"));
    let lines: Vec<_> = output.stderr.lines().collect();
    assert_eq!(lines.len(), 3, "{lines:?}");
    assert_contains(lines[0], "line 3: 'x' is not a hex digit");
    assert_contains(lines[1], "line 5: the code ends in the middle");
    assert_contains(lines[2], "line 6: the offset \"-1\"");
}

#[test]
fn a_file_without_blocks_is_refused() {
    assert_contains(&blocks("").fails(1), "is empty");
    assert_contains(&blocks("hex\n").fails(1), "no blocks");
    assert_contains(&blocks("code,offset\n4801d8,32\n").fails(1), "no `hex` column");
    assert_contains(&blocks(vec![b'9'; 9 << 20]).fails(1), "limit");
    assert_contains(&mca(["--blocks", "missing.csv"]).fails(1), "missing.csv");
}

#[test]
fn offsets_mean_what_the_flag_means() {
    let output = blocks(format!("hex,offset\n{ADDS},0\n{ADDS},15\n{ADDS},\n"));
    let output = output.args(["--alignment-offset", "15"]).stdout();
    let cycles: Vec<f64> =
        output.lines().skip(1).map(|row| row.split_once(',').unwrap().1.parse().unwrap()).collect();
    let alone = on_skylake(ADDS).args(["--alignment-offset", "15"]).json();
    let alone = first_result(&alone)["cycles_per_iteration"].as_f64().unwrap();
    assert!(cycles[0] < cycles[1] && cycles[1] == cycles[2], "{cycles:?}");
    assert!((cycles[1] - alone).abs() < 0.001);
}

#[test]
fn rows_keep_their_order_on_any_number_of_threads() {
    let input: String = (0..1500).map(|n| format!("b8{n:08x}\n")).collect();
    let output = blocks(input.clone()).args(["--jobs", "3"]).stdout();
    assert!(output.lines().skip(1).map(|row| &row[..10]).eq(input.lines()));
    assert_eq!(blocks(input).args(["--jobs", "1"]).stdout(), output);
}

#[test]
fn each_answer_comes_before_the_input_ends() {
    let mut command = blocks("").command;
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines().skip(1);
    for (hex, cycles) in [(SQUARE, "3.000"), (FLOAT_SUM, "4.000")] {
        writeln!(input, "{hex}").unwrap();
        assert_eq!(output.next().unwrap().unwrap(), format!("{hex},{cycles}"));
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn several_cpus_get_a_column_each() {
    let output = mca(["--blocks", "-", "--arch", "HSW,SKL"]).stdin(FLOAT_SUM).stdout();
    assert_eq!(output, format!("hex,HSW,SKL\n{FLOAT_SUM},3.000,4.000\n"));
}

#[test]
fn a_quote_that_is_never_closed_is_named() {
    let error = blocks("hex,note\n90,fine\n90,\"oops\n4801d8,x\n").fails(1);
    assert_contains(&error, "from line 3 on is never closed");
    assert_eq!(blocks("hex,note\n90,\"two\nlines\"").stdout().lines().count(), 2);
}

#[test]
fn code_past_the_limit_is_refused_before_it_is_decoded() {
    let error = mca(["--file", "-", "--raw"]).stdin(vec![0x90; 4 << 20]).fails(1);
    assert_contains(&error, "limit of 3 MiB");
}
