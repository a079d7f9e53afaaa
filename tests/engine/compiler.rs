//! What the compiler does that a program's own output cannot show.

use crate::support::{self, ENGINE};
use std::sync::LazyLock;

fn observe(method: &str, options: &[&str]) -> String {
    static CLASSES: LazyLock<String> = LazyLock::new(|| support::compile("engine/compiler").display().to_string());
    let outcome = support::run(ENGINE, options.iter().chain(&["-Xbatch", "-cp", &CLASSES, "Observed", method]));
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""), "{outcome:?}");
    outcome.stdout
}

#[test]
fn escape_analysis_removes_an_allocation_unless_it_is_off() {
    assert_eq!(observe("allocate", &[]), "0\n");
    assert_eq!(observe("allocate", &["-XX:-DoEscapeAnalysis"]), "32\n");
    assert_eq!(observe("allocate", &["-XX:-EliminateAllocations"]), "32\n");
}

#[test]
fn rare_calls_ignored_exceptions_and_variable_arguments_cost_no_allocation() {
    for method in ["allocateBesideRareCall", "allocateIgnoredException", "allocateArguments"] {
        assert_eq!(observe(method, &[]), "0\n", "{method}");
        assert_ne!(observe(method, &["-Xint"]), "0\n", "{method}");
    }
}

#[test]
fn a_compiled_endless_loop_stops_for_collections_and_shows_its_line() {
    let output = observe("spin", &["-XX:+PrintCompilation"]);
    assert!(output.lines().any(|line| line.contains('%') && line.contains("Observed::lambda$spin$0 @ 0")), "{output}");
    assert!(output.contains("spinning at line 27\n"), "{output}");
}

#[test]
fn a_full_code_cache_makes_room_and_nothing_else_is_refused() {
    let output =
        observe("format", &["-XX:CompileThreshold=100", "-XX:ReservedCodeCacheSize=64k", "-XX:+PrintCompilation"]);
    assert!(output.contains(&observe("format", &["-Xint"])), "{output}");
    let refusals: Vec<_> = output.lines().filter(|line| line.contains("COMPILE SKIPPED")).collect();
    assert!(
        !refusals.is_empty() && refusals.iter().all(|line| line.ends_with("the code cache is full")),
        "{refusals:?}"
    );
}
