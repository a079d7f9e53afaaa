//! Inlined code does on HotSpot what the original does.

use std::sync::LazyLock;

use vmd_classfile::opcode::*;
use vmd_classfile::subroutines::{inline, uses_subroutines};
use vmd_classfile::{Checks, parse};

use crate::assembler::{Class, code_attribute};
use crate::hotspot::{JARS, run, scratch, source};
use crate::mutations::offset_in;
use crate::world::COMMON;

/// `Finally.java`, from the one compiler at hand that still writes subroutines.
pub static FINALLY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = scratch("finally");
    let compiler = ["-cp", JARS[2], "org.eclipse.jdt.internal.compiler.batch.Main"];
    run("java", &folder, &[&compiler[..], &["-1.3", "-nowarn", "-d", ".", &source("Finally")]].concat());
    std::fs::read(folder.join("Finally.class")).unwrap()
});

fn without_subroutines(file: &[u8]) -> Vec<u8> {
    let class = parse(file, Checks::Full).unwrap();
    let mut rewritten = file.to_vec();
    for method in class.methods.iter().rev() {
        let original = method.code(&class.pool).unwrap();
        let inlined = inline(&class.pool, &original).unwrap();
        let code = inlined.code();
        assert!(!uses_subroutines(&code));
        for call in code.instructions().filter(|call| call.opcode == INVOKESTATIC) {
            assert!(original.bytes[inlined.original_bci(call.bci)..].starts_with(call.bytes));
        }
        let handlers: Vec<_> =
            code.handlers.map(|entry| [entry.start, entry.end, entry.handler, entry.catch_type]).collect();
        let body = code_attribute(code.max_stack, code.max_locals, code.bytes, &handlers, &[]);
        let old_body = method.attributes.find(&class.pool, b"Code").unwrap();
        let start = offset_in(file, old_body);
        rewritten.splice(start - 4..start + old_body.len(), (body.len() as u32).to_be_bytes().into_iter().chain(body));
    }
    rewritten
}

fn output_of(test: &str, name: &str, file: &[u8]) -> String {
    let folder = scratch(test);
    std::fs::write(folder.join(format!("{name}.class")), file).unwrap();
    String::from_utf8(run("java", &folder, &["-cp", ".", name])).unwrap()
}

#[test]
fn compiled_finally_blocks_behave_the_same() {
    let class = parse(&FINALLY, Checks::Full).unwrap();
    let users = class.methods.iter().filter(|method| uses_subroutines(&method.code(&class.pool).unwrap()));
    assert_eq!(users.count(), 3);
    assert_eq!(COMMON.judge(&FINALLY, true).message, "");
    let expected = output_of("original", "Finally", &FINALLY);
    assert_eq!(expected.lines().count(), 70);
    assert_eq!(output_of("inlined", "Finally", &without_subroutines(&FINALLY)), expected);
}

#[test]
fn jumps_grow_when_they_must() {
    let mut class = Class::new(49);
    let [out_high, out_low] = class.member(9, "java/lang/System", "out", "Ljava/io/PrintStream;");
    let [print_high, print_low] = class.member(10, "java/io/PrintStream", "print", "(I)V");
    // Calls a long subroutine three times, which adds to a local unless it is already 2.
    let mut code = vec![ICONST_0, ISTORE_1, JSR, 0, 17, JSR, 0, 14, JSR, 0, 11];
    code.extend([GETSTATIC, out_high, out_low, ILOAD_1, INVOKEVIRTUAL, print_high, print_low, RETURN]);
    code.extend([ASTORE_2, ILOAD_1, ICONST_2, IF_ICMPEQ, 0, 6, IINC, 1, 1]);
    code.extend([NOP; 20_000].into_iter().chain([RET, 2]));
    let file = class.method(0x9, "main", "([Ljava/lang/String;)V", &code).bytes();
    assert_eq!(output_of("far", "Test", &without_subroutines(&file)), "2");
}

#[test]
fn exponential_nesting_is_refused() {
    // Each of 40 subroutines calls the next one twice.
    let mut code = vec![JSR, 0, 4, RETURN];
    code.extend((0..40).flat_map(|slot| [ASTORE, slot, JSR, 0, 8, JSR, 0, 5, RET, slot]));
    code.extend([ASTORE, 40, RET, 40]);
    let mut class = Class::new(49);
    class.max_locals = 41;
    let verdict = COMMON.judge(&class.method(0x9, "run", "()V", &code).bytes(), true);
    assert!(verdict.message.ends_with("too large to run once its subroutines are inlined"), "{verdict:?}");
}
