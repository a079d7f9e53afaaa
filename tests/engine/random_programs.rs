//! Seeded random Java programs must print the same on HotSpot and in each mode of the engine.
//!
//! `VMD_RANDOM_PROGRAMS=N` and `VMD_SEED=S` run the programs with seeds `S..S + N`. A failure leaves its source in place.

use crate::support::{self, ENGINE, HOTSPOT};
use std::process::Command;

const BATCH: u64 = 100;
const METHODS: usize = 5;
/// Roughly how many statements one call may run.
const BUDGET: usize = 400;

/// The lowest thresholds also bring the second, thorough compilation within reach.
const MODES: [&[&str]; 5] = [
    &["-Xint"],
    &["-XX:CompileThreshold=300"],
    &["-Xcomp"],
    &["-Xbatch", "-XX:CompileThreshold=2", "-XX:-UseCompressedOops", "-Xmn256k"],
    &["-Xbatch", "-XX:CompileThreshold=2", "-XX:+DeoptimizeALot", "-Xmn256k"],
];

/// In a template, `$` and a letter stand for something random: see [`Generator::fill`].
#[rustfmt::skip]
const INTS: &[&str] = &[
    "($I + $I)", "($I - $I)", "($I * $I)", "($I / $K)", "($I % $K)", "($I / ($I | 1))", "($I % $I)", "($I & $I)",
    "($I | $I)", "($I ^ $I)", "($I << $I)", "($I >> $K)", "($I >>> $I)", "(-$I)", "(int) $L", "(int) $D", "(byte) $I",
    "(char) $I", "(short) $I", "($C ? $I : $I)", "($C ? 1 : 0)", "$A[$X]", "$A[$X]", "bytes[$I & 7]", "$A.length",
    "$B.value", "$B.small", "$S.area($I)", "Math.min($I, $I)", "Math.max($I, $I)", "Math.abs($I)", "Long.bitCount($L)",
    "Integer.rotateLeft($I, $I)", "Integer.numberOfLeadingZeros($I)", "Long.compare($L, $L)", "((Square) (Shape) $S).side",
    "Float.floatToIntBits((float) $D * $I)", "Runner.apply(v -> v * 3 + p, $I)", "$B.add($I)", "$M", "$M",
    "Integer.valueOf($I).hashCode()",
];
#[rustfmt::skip]
const LONGS: &[&str] = &[
    "($L + $L)", "($L - $I)", "($L * $L)", "($L / $K)", "($L % $K)", "($L / ($L | 1))", "($L % ($L | 1))", "($L ^ $L)",
    "($L << $I)", "($L >> $I)", "($L >>> $K)", "(long) $I", "(long) $D", "$B.wide", "($C ? $L : $L)", "Math.max($L, $L)",
    "Double.doubleToLongBits($D)", "Long.reverseBytes($L)", "($L / 1000000007000L)",
];
#[rustfmt::skip]
const DOUBLES: &[&str] = &[
    "($D + $D)", "($D - $I)", "($D * $D)", "($D / $D)", "($D % 7.5)", "(-$D)", "(double) $L", "(double) (float) $D",
    "Math.sqrt($D)", "Math.min($D, $D)", "Math.max($D, $D)", "Math.abs($D)", "Math.floor($D)", "Math.rint($D)", "$B.real",
];
#[rustfmt::skip]
const CONDITIONS: &[&str] = &[
    "$I < $I", "$I >= $K", "$I == $I", "$L > $L", "$L != $I", "$D < $D", "$D >= $D", "$D == $D", "!($D > $D)",
    "(float) $D <= $I", "($C && $C)", "($C || $C)", "$B == $B", "$B.next == null", "(Object) $S instanceof Square",
    "$S instanceof Round", "($I & 3) == 0", "p > 700", "p % 97 == 96", "Runner.isOdd($I)",
];
#[rustfmt::skip]
const SIMPLE: &[&str] = &[
    "$i = $I;", "$i += $I;", "$i ^= $I;", "$l = $L;", "$l += $L;", "$d = $D;", "$A[$X] = $I;", "$A[$X] += $I;",
    "bytes[$I & 7] = (byte) $I;", "$B.value = $I;", "$B.wide += $L;", "$B.real = $D;", "$B.small = (byte) $I;",
    "$b = new Box($I);", "$b = $B;", "$B.next = $B;", "if ($B.next != null) $i += $B.next.value;", "$b = new Box($I, $B);",
    "if ($C) kept = $B;", "own = new int[] {$I, $I, $I};", "own = new int[$I & 7];", "own = $A.clone();", "shape = $S;",
    "if ($C) return $I;", "if ($C && $C) throw new Failure($I);", "shapes[$I & 1] = $S;",
    "System.arraycopy($A, $I & 1, $A, $I & 1, $I & 3);",
];
#[rustfmt::skip]
const COMPOUND: &[&str] = &[
    "if ($C) {$_}", "if ($C) {$_} else {$_}", "synchronized ($B) {$_}",
    "switch ($I & 7) { case 0: {$_} case 1: $i++; break; case 2: case 4: {$_} break; case 5: $l--; default: $i--; }",
    "switch (+$I) { case -100: case 3: $i++; case 1000: {$_} break; case 7: case 1 << 20: $l--; }",
    "try {$_} catch (Failure $e) { $i += $E.code; }", "try {$_} catch (RuntimeException $e) { $i += Runner.describe($E); }",
    "try {$_} catch (ArithmeticException | IndexOutOfBoundsException $e) {$_}", "try {$_} finally { $l += $I; }",
];
const LOOPS: &[&str] = &[
    "for (int # = 0; # < $A.length && # < 8; #++)",
    "for (int # = 0, n# = $I & 7; # < n#; #++)",
    "for (int # = $I & 3; # <= 7; # += 2)",
    "for (int # = $I & 7; # >= 0; #--)",
    "for (int # = 1, s# = 1 + ($I & 3); # < 8; # += s#)",
];

const RUNNER: &str = include_str!("random_programs/Runner.java");

struct Generator {
    state: u64,
    counters: Vec<String>,
    names: usize,
    /// What each earlier method may cost, and this one so far.
    costs: Vec<usize>,
    cost: usize,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) as usize % limit
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn repeats(&self) -> usize {
        8usize.pow(self.counters.len() as u32)
    }

    fn expression(&mut self, templates: &[&str], leaves: &[&str], depth: usize) -> String {
        let template = if depth == 0 || self.below(4) == 0 { self.pick(leaves) } else { self.pick(templates) };
        self.fill(template, depth.saturating_sub(1))
    }

    fn call(&mut self, depth: usize) -> String {
        let callee = self.below(METHODS);
        match self.costs.get(callee).map(|cost| self.cost + cost * self.repeats()).filter(|&cost| cost < BUDGET) {
            Some(cost) => {
                self.cost = cost;
                self.fill(&format!("m{callee}(p, $L, $D, $S, $A, $B)"), depth.min(1))
            }
            None => "p".into(),
        }
    }

    fn index(&mut self) -> String {
        match (self.counters.last().cloned(), self.below(8)) {
            (Some(counter), 0..=3) => counter,
            (Some(counter), 4) => format!("{counter} + 1"),
            (_, 0..=5) => self.below(3).to_string(),
            _ => self.fill("$I & 7", 1),
        }
    }

    fn fill(&mut self, template: &str, depth: usize) -> String {
        let mut parts = template.split('$');
        let (mut text, mut exception) = (parts.next().unwrap().to_owned(), String::new());
        for part in parts {
            text += &match &part[..1] {
                "I" => self.expression(INTS, &["$i", "$i", "p", "$K", "($X)"], depth),
                "L" => self.expression(LONGS, &["$l", "$l", "Long.MIN_VALUE", "(-1L)", "0x123456789L"], depth),
                "D" => self.expression(DOUBLES, &["$d", "$d", "0.5", "(-0.0)", "Double.NaN", "1e300"], depth),
                "C" => {
                    format!("({})", self.expression(CONDITIONS, &["$i > $i", "p > 700", "($i & 1) == 0"], depth.min(2)))
                }
                "K" => self
                    .pick(&["1", "2", "3", "7", "16", "33", "1000", "(-1)", "(-8)", "0x80000000", "0x7fffffff"])
                    .into(),
                "i" => self.pick(&["i0", "i1", "i2", "i3", "total"]).into(),
                "l" => self.pick(&["l0", "l1"]).into(),
                "d" => self.pick(&["d0", "d1"]).into(),
                "b" => self.pick(&["b0", "b1", "b2"]).into(),
                "B" => self.pick(&["b0", "b1", "b1", "b2", "b2", "kept"]).into(),
                "A" => self.pick(&["array", "array", "own", "table"]).into(),
                "S" => {
                    self.expression(&["new Square($I)", "new Circle($I)", "shapes[$I & 1]"], &["shape"], depth.min(1))
                }
                "X" => self.index(),
                "M" => self.call(depth),
                "_" => self.block(depth.saturating_sub(1)),
                "e" => {
                    self.names += 1;
                    exception = format!("e{}", self.names);
                    exception.clone()
                }
                "E" => exception.clone(),
                unknown => panic!("no placeholder ${unknown}"),
            };
            text += &part[1..];
        }
        text
    }

    fn block(&mut self, depth: usize) -> String {
        (0..1 + self.below(3)).map(|_| format!("\n{}", self.statement(depth))).collect()
    }

    fn statement(&mut self, depth: usize) -> String {
        self.cost += self.repeats();
        match if depth == 0 { 0 } else { self.below(7) } {
            4 | 5 => {
                let template = self.pick(COMPOUND);
                self.fill(template, depth)
            }
            6 if self.counters.len() < 2 => {
                self.names += 1;
                let counter = format!("k{}", self.names);
                let header = self.pick(LOOPS).replace('#', &counter);
                let header = self.fill(&header, 1);
                self.counters.push(counter);
                let exit = self.pick(&["", "", "if ($C) break;", "if ($C) continue;"]);
                let body = self.fill(&format!("{{$_ {exit} $_}}"), depth);
                self.counters.pop();
                header + &body
            }
            _ => {
                let template = self.pick(SIMPLE);
                self.fill(template, 2)
            }
        }
    }
}

fn program(seed: u64) -> String {
    let state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut generator = Generator { state, counters: Vec::new(), names: 0, costs: Vec::new(), cost: 0 };
    let mut text = format!("class P{seed} extends Runner {{\n");
    for method in 0..METHODS {
        let body: String = (0..=method).map(|_| generator.block(1 + method.min(2))).collect();
        generator.costs.push(std::mem::take(&mut generator.cost));
        let modifier = generator.pick(&["", "", "final ", "synchronized "]);
        text += &format!(
            "{modifier}int m{method}(int p, long l0, double d0, Shape shape, int[] array, Box b0) {{
             int i0 = p, i1 = 1, i2 = (int) l0, i3 = -5; long l1 = p; double d1 = 2; int[] own = {{p, 2, 3, 4, 5, 6, 7, 8}};
             Box b1 = new Box(p), b2 = new Box(3);{body}
             return i0 + i1 * 3 + i2 * 5 + i3 * 7 + Long.hashCode(l0 ^ l1) + Double.hashCode(d0 + d1) + b1.value + b2.small;\n}}\n"
        );
    }
    text + "}\n"
}

fn batch_matches(seeds: std::ops::Range<u64>) {
    let folder = support::scratch("random_programs");
    let source = folder.join("Runner.java");
    std::fs::write(&source, RUNNER.to_owned() + &seeds.clone().map(program).collect::<String>()).unwrap();
    let javac = Command::new("javac").arg("-nowarn").arg(&source).output().expect("javac from JDK 17 is on PATH");
    assert!(javac.status.success(), "{}", String::from_utf8_lossy(&javac.stderr));
    let program = ["-cp", &folder.display().to_string(), "Runner", &seeds.start.to_string(), &seeds.end.to_string()]
        .map(String::from);
    let expected = support::run(HOTSPOT, &program);
    assert_eq!(expected.stdout.lines().count() as u64, seeds.end - seeds.start, "{expected:?}");
    for mode in MODES {
        let outcome = support::run(ENGINE, mode.iter().copied().chain(program.iter().map(String::as_str)));
        assert_eq!(outcome.difference_from(&expected), None, "{} with {mode:?}", source.display());
        assert_eq!(outcome.stderr, "", "{} with {mode:?}", source.display());
    }
}

#[test]
fn match_in_every_mode() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().expect("a number"));
    let first: u64 = setting("VMD_SEED", 0);
    let end = first + setting("VMD_RANDOM_PROGRAMS", 12);
    (first..end).step_by(BATCH as usize).for_each(|start| batch_matches(start..end.min(start + BATCH)));
}
