//! Tells an AArch64 core from what the operating system says of it.

// The tests run these on every machine.
#![cfg_attr(not(target_arch = "aarch64"), allow(dead_code))]

use std::fs;
use std::process::Command;

use crate::host::{Identified, nearest};

const BIG_CORE: &str = "the figures are for its performance core (--arch M1E: the efficiency core)";
const ARM: u32 = 0x41;
const MICROSOFT: u32 = 0x6d;
const APPLE: u32 = 0x61;

pub(crate) fn identify() -> Identified {
    if cfg!(target_vendor = "apple") {
        let output =
            Command::new("/usr/sbin/sysctl").args(["-n", "machdep.cpu.brand_string"]).output();
        from_brand(String::from_utf8_lossy(&output.map(|it| it.stdout).unwrap_or_default()).trim())
    } else {
        from_cpuinfo(&fs::read_to_string("/proc/cpuinfo").unwrap_or_default())
    }
}

/// From a name such as `Apple M1 Pro`.
fn from_brand(brand: &str) -> Identified {
    match brand.split_whitespace().nth(1) {
        Some("M1") => ("M1", Some(BIG_CORE.into())),
        Some(_) => nearest(brand, "M1"),
        None => nearest("an unknown Apple chip", "M1"),
    }
}

/// Goes by the last core that is listed, as chips with two kinds list their big ones last.
/// The part numbers are those of Linux's `cputype.h` and of LLVM's `Host.cpp`.
fn from_cpuinfo(cpuinfo: &str) -> Identified {
    let field = |name: &str| {
        let line = cpuinfo.lines().rfind(|line| line.starts_with(name))?;
        u32::from_str_radix(line.split_once("0x")?.1.trim(), 16).ok()
    };
    let Some((maker, part)) = field("CPU implementer").zip(field("CPU part")) else {
        return nearest("an unknown Arm core", "N1");
    };
    let nearest = |name| nearest(&format!("implementer {maker:#x}, part {part:#x}"), name);
    match (maker, part) {
        (ARM, 0xd0c) => ("N1", None),
        (ARM | MICROSOFT, 0xd49) => ("N2", None),
        (ARM, 0xd40) => ("V1", None),
        (ARM, 0xd4f) => ("V2", None),
        // Cortex-X1, X1C and X2.
        (ARM, 0xd44 | 0xd4c | 0xd48) => nearest("V1"),
        // Cortex-X3, X4, Neoverse V3, Cortex-X925.
        (ARM, 0xd4e | 0xd82..=0xd85) => nearest("V2"),
        (ARM, 0xd41..) => nearest("N2"),
        (APPLE, 0x20..=0x29) => ("M1", Some(BIG_CORE.into())),
        // A virtual machine on a Mac hides the part.
        (APPLE, _) => nearest("M1"),
        _ => nearest("N1"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cpuinfo(cores: &[(&str, &str)]) -> String {
        let core = |(maker, part): &(&str, &str)| {
            format!(
                "processor\t: 0\nCPU implementer\t: {maker}\nCPU variant\t: 0x1\nCPU part\t: {part}\n\n"
            )
        };
        cores.iter().map(core).collect()
    }

    fn is_guess_of(name: &str, (found, note): Identified) -> bool {
        found == name && note.is_some_and(|note| note.contains("guess"))
    }

    #[test]
    fn linux_names_the_core_by_its_part_number() {
        assert_eq!(from_cpuinfo(&cpuinfo(&[("0x41", "0xd0c")])), ("N1", None));
        assert_eq!(from_cpuinfo(&cpuinfo(&[("0x41", "0xd4f")])), ("V2", None));
        assert!(is_guess_of("V1", from_cpuinfo(&cpuinfo(&[("0x41", "0xd05"), ("0x41", "0xd44")]))));
        assert!(is_guess_of("M1", from_cpuinfo(&cpuinfo(&[("0x61", "0x000")]))));
        assert!(is_guess_of("N1", from_cpuinfo("")));
    }

    #[test]
    fn later_apple_chips_are_taken_for_an_m1_and_say_so() {
        assert_eq!(from_brand("Apple M1 Max"), ("M1", Some(BIG_CORE.into())));
        assert!(is_guess_of("M1", from_brand("Apple M3 Pro")));
        assert!(is_guess_of("M1", from_brand("")));
    }
}
