//! Seeded mutations of real classes. `VMD_MUTATIONS` sets how many each test tries.

use fastrand::Rng;
use vmd_classfile::{Checks, parse};

use crate::corpus::as_version_49;
use crate::world::COMMON;
use crate::{exercise, hotspot, subroutines};

/// Where `part`, a slice of `file`, starts in it.
pub fn offset_in(file: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - file.as_ptr().addr()
}

/// Changes a byte or two: anywhere, or in a method's instructions, or elsewhere in its `Code` attribute.
fn mutate(file: &[u8], random: &mut Rng) -> Vec<u8> {
    let class = parse(file, Checks::Trusted).unwrap();
    let method = random.choice(&class.methods);
    let part = match random.u8(..4) {
        0 => None,
        1 => method.and_then(|method| method.attributes.find(&class.pool, b"Code")),
        _ => method.and_then(|method| method.code(&class.pool)).map(|code| code.bytes),
    };
    let part = part.unwrap_or(file);
    let mut mutant = file.to_vec();
    for _ in 0..random.u8(1..=2) {
        let byte = &mut mutant[offset_in(file, part) + random.usize(..part.len())];
        *byte = match random.u8(..4) {
            0 => byte.wrapping_add_signed(random.i8(-4..=4)),
            1 => *byte ^ 1 << random.u8(..8),
            2 => part[random.usize(..part.len())],
            _ => random.u8(..),
        };
    }
    mutant
}

fn mutants(seed: u64) -> impl Iterator<Item = Vec<u8>> {
    let is_suitable = |file: &&Vec<u8>| {
        let class = parse(file, Checks::Trusted).unwrap();
        let stands_alone = class.super_name.iter().chain(&class.interfaces).all(|name| name.starts_with(b"java/"));
        (1000..8000).contains(&file.len())
            && stands_alone
            && (class.name.starts_with(b"org/apache/") || class.name.starts_with(b"com/google/"))
    };
    let mut originals: Vec<_> = COMMON.files.iter().filter(is_suitable).cloned().collect();
    originals.extend(originals.iter().filter_map(|file| as_version_49(file)).collect::<Vec<_>>());
    originals.extend(std::iter::repeat_n(subroutines::FINALLY.clone(), originals.len() / 20));
    let count = std::env::var("VMD_MUTATIONS").map_or(10_000, |count| count.parse().unwrap());
    let mut random = Rng::with_seed(seed);
    (0..count).map(move |_| mutate(&originals[random.usize(..originals.len())], &mut random))
}

#[test]
fn nothing_panics() {
    mutants(1).for_each(|mutant| exercise::everything(&mutant));
}

#[test]
fn every_truncation_is_refused() {
    let file = &*subroutines::FINALLY;
    for length in 0..file.len() {
        assert_eq!(parse(&file[..length], Checks::Full).unwrap_err().message, "Truncated class file");
    }
}

#[test]
fn verdicts_agree_with_hotspot() {
    const OURS_TO_GIVE: [&str; 4] =
        ["", "java/lang/VerifyError", "java/lang/ClassFormatError", "java/lang/UnsupportedClassVersionError"];
    let mutants: Vec<_> = mutants(2).collect();
    let (mut compared, mut other_errors, mut disagreements, mut has_same_text) = (0, 0, Vec::new(), Vec::new());
    let mut same_details = 0;
    for (number, (mutant, theirs)) in mutants.iter().zip(hotspot::judge("mutations", &mutants)).enumerate() {
        let ours = COMMON.judge(mutant, true);
        // A missing class or a bad superclass hides what the verdict would have been.
        if !OURS_TO_GIVE.contains(&theirs.error.as_str()) || !OURS_TO_GIVE.contains(&ours.error.as_str()) {
            continue;
        }
        compared += 1;
        if ours.error.is_empty() != theirs.error.is_empty() {
            disagreements.push(format!("{number}: HotSpot {:?}, we {:?}", theirs.message, ours.message));
        } else if ours.error != theirs.error {
            other_errors += 1;
        } else if theirs.message.contains("Exception Details") {
            has_same_text.push(theirs.first_line().starts_with(ours.first_line()));
            same_details += usize::from(theirs.message == ours.message);
        }
    }
    assert!(disagreements.is_empty(), "{} of {compared} differ:\n{}", disagreements.len(), disagreements.join("\n"));
    assert!(compared > mutants.len() * 8 / 10, "only {compared} verdicts could be compared");
    // A class with several faults may be refused for any of them: HotSpot takes methods in an order of its own, and
    // reads on past the illegal opcodes that it uses internally.
    assert!(other_errors < compared / 500, "{other_errors} of {compared} are refused with another error");
    let (same, total) = (has_same_text.iter().filter(|&&same| same).count(), has_same_text.len());
    println!(
        "{other_errors} of {compared} get another error. Of {total} type checking errors, {same} start with HotSpot's words."
    );
    assert!(same > total * 9 / 10);
    assert!(same_details > total * 8 / 10, "only {same_details} have HotSpot's whole message");
}
