//! Hand-built classes, most of them bad, get HotSpot's verdict in each class file version.

use vmd_classfile::opcode::*;
use vmd_classfile::{Checks, ErrorKind, parse, parse_named};

use crate::assembler::Class;
use crate::hotspot;
use crate::world::COMMON;

type Build = fn(&mut Class) -> &mut Class;

const OBJECT: &str = "java/lang/Object";

fn run<'a>(class: &'a mut Class, code: &[u8]) -> &'a mut Class {
    class.method(0x9, "run", "()V", code)
}

/// An instance method that takes an `Object`, runs `before`, then uses a member with `opcode`.
fn use_member<'a>(
    class: &'a mut Class,
    before: &[u8],
    opcode: u8,
    [owner, name, descriptor]: [&str; 3],
) -> &'a mut Class {
    let index = class.member(if opcode <= PUTFIELD { 9 } else { 10 }, owner, name, descriptor);
    class.method(0x1, "run", "(Ljava/lang/Object;)V", &[before, &[opcode], &index, &[RETURN]].concat())
}

fn constructor<'a>(class: &'a mut Class, before: &[u8], owner: &str, after: &[u8]) -> &'a mut Class {
    let index = class.member(10, owner, "<init>", "()V");
    class.method(0x1, "<init>", "()V", &[before, &[ALOAD_0, INVOKESPECIAL], &index, after].concat())
}

fn early_assignment(class: &mut Class) -> &mut Class {
    let [high, low] = class.member(9, "Test", "early", "I");
    constructor(class, &[ALOAD_0, ICONST_0, PUTFIELD, high, low], OBJECT, &[RETURN])
}

fn returns<'a>(class: &'a mut Class, from: &str, to: &str) -> &'a mut Class {
    class.method(0x9, "run", &format!("({from}){to}"), &[ALOAD_0, ARETURN])
}

fn with(class: &mut Class, change: impl FnOnce(&mut Class) -> [u8; 2]) -> &mut Class {
    change(class);
    class
}

const FORMATS: &[Build] = &[
    |class| class.field(0, "a.b", "I"),
    |class| class.field(0, "a-b", "I"),
    |class| class.field(0, "a", "V"),
    |class| class.field(0, "a", "L;"),
    |class| class.field(0, "a", "La//b;"),
    |class| class.field(0, "a", &("[".repeat(256) + "I")),
    |class| class.field(0, "a", "I").field(0, "a", "I"),
    |class| class.method(0x401, "<a>", "()V", &[]),
    |class| class.method(0x401, "a", &format!("({})V", "I".repeat(255)), &[]),
    |class| class.method(0x1, "<init>", "()I", &[RETURN]),
    |class| class.method(0x0, "<clinit>", "()V", &[RETURN]),
    |class| class.method(0x8, "<clinit>", "(I)V", &[RETURN]),
    |class| class.method(0x9, "a", "(JJJ)V", &[RETURN]),
    |class| run(class, &[]),
    |class| run(run(class, &[RETURN]), &[RETURN]),
    |class| with(class, |class| class.utf8("\0")),
    |class| with(class, |class| class.constant(1, &[0, 2, 0xc1, 0x81])),
    |class| with(class, |class| class.constant(19, &[0, 2])),
    |class| with(class, |class| class.constant(15, &[5, 0, 1])),
    |class| with(class, |class| class.class("[V")),
    |class| with(class, |class| class.name_and_type("", "I")),
    |class| with(class, |class| class.member(9, "Test", "a", "()V")),
    |class| with(class, |class| class.member(10, "Test", "<clinit>", "()V")),
    |class| {
        let [high, low] = class.name_and_type("a", "I");
        with(class, |class| class.constant(17, &[0, 0, high, low]))
    },
    |class| class.attribute("SourceFile", &[0, 1]).attribute("SourceFile", &[0, 1]),
    |class| class.attribute("Signature", &[0, 0]),
    |class| class.attribute("Synthetic", &[0]),
    |class| class.attribute("EnclosingMethod", &[0; 4]),
    |class| class.attribute("NestHost", &[0, 1]),
    |class| class.attribute("NestMembers", &[0, 0]).attribute("NestHost", &[0, 4]),
    |class| class.attribute("PermittedSubclasses", &[0, 1, 0, 1]),
    |class| class.attribute("PermittedSubclasses", &[0, 0]),
    |class| class.attribute("Record", &[0, 1, 0, 1, 0, 1, 0, 0]),
    |class| class.attribute("BootstrapMethods", &[0, 1, 0, 1, 0, 0]),
];

const TYPES: &[Build] = &[
    |class| run(class, &[NOP]),
    |class| run(class, &[POP, RETURN]),
    |class| run(class, &[LCONST_0, LCONST_0, DUP2, RETURN]),
    |class| run(class, &[LCONST_0, POP, RETURN]),
    |class| run(class, &[LCONST_0, ICONST_0, SWAP, RETURN]),
    |class| run(class, &[LCONST_0, ICONST_0, DUP_X2, POP, POP2, RETURN]),
    |class| run(class, &[LCONST_0, LSTORE_0, ICONST_0, ISTORE_1, LLOAD_0, RETURN]),
    |class| run(class, &[LCONST_0, LSTORE_3, RETURN]),
    |class| run(class, &[ILOAD, 9, RETURN]),
    |class| run(class, &[LLOAD, 9, RETURN]),
    |class| run(class, &[ICONST_0, IRETURN]),
    |class| class.method(0x9, "run", "()I", &[RETURN]),
    |class| run(class, &[ICONST_0, NEWARRAY, 10, ICONST_0, BALOAD, RETURN]),
    |class| run(class, &[GOTO, 0, 3, RETURN]),
    |class| run(class, &[GOTO, 0, 1, RETURN]),
    |class| run(class, &[RETURN, LDC, 99]),
    |class| run(class, &[RETURN, 0xfe]),
    |class| run(class, &[WIDE, NOP, 0, 0, RETURN]),
    |class| run(class, &[JSR, 0, 4, RETURN, ASTORE_0, RET, 0]),
    |class| run(class, &[JSR, 0, 4, RETURN, GOTO, 0, 3, ICONST_0, SWAP, ASTORE_0, POP, RET, 0]),
    |class| run(class, &[JSR, 0, 4, RETURN, ASTORE_0, JSR, 0, 3, ASTORE_1, RET, 0]),
    |class| run(class, &[JSR, 0, 4, RETURN, ASTORE_0, ALOAD_0, POP, RET, 0]),
    |class| run(class, &[JSR, 0, 4, RETURN, ASTORE_0, ACONST_NULL, ASTORE_0, RET, 0]),
    |class| run(class, &[JSR, 0, 4, RETURN, ASTORE_0, JSR, 0xff, 0xff, RET, 0]),
    |class| run(class, &[JSR, 0, 5, RET, 0, ASTORE_0, RET, 0]),
    |class| class.method(0x1, "<init>", "()V", &[RETURN]),
    |class| constructor(class, &[], "java/lang/String", &[RETURN]),
    early_assignment,
    |class| early_assignment(class.field(0, "early", "I")),
    |class| {
        // A handler around the superclass's constructor must not return an object that was never initialised.
        (class.handlers, class.stack_map) = (vec![[0, 4, 5, 0]], vec![0, 1, 255, 0, 5, 0, 0, 0, 1, 7]);
        let throwable = class.class("java/lang/Throwable");
        class.stack_map.extend(throwable);
        constructor(class, &[], OBJECT, &[RETURN, RETURN])
    },
    |class| {
        // An uninitialised object goes round a loop.
        let [high, low] = class.class(OBJECT);
        class.stack_map = vec![0, 1, 64 + 3, 8, 0, 0];
        run(class, &[NEW, high, low, NOP, GOTO, 0xff, 0xff])
    },
    |class| {
        let [high, low] = class.class(OBJECT);
        run(class, &[NEW, high, low, MONITORENTER, RETURN])
    },
    |class| {
        let [high, low] = class.class("java/lang/ClassLoader");
        class.superclass = "java/lang/ClassLoader";
        use_member(class, &[NEW, high, low], INVOKESPECIAL, ["java/lang/ClassLoader", "<init>", "()V"])
    },
    |class| {
        let [high, low] = class.class("java/util/Vector");
        class.superclass = "java/util/Vector";
        use_member(class, &[ALOAD_1, CHECKCAST, high, low, ICONST_0], PUTFIELD, ["java/util/Vector", "modCount", "I"])
    },
    |class| use_member(class, &[ALOAD_1], INVOKEVIRTUAL, [OBJECT, "clone", "()Ljava/lang/Object;"]),
    |class| use_member(class, &[ICONST_0, NEWARRAY, 4], INVOKEVIRTUAL, [OBJECT, "clone", "()Ljava/lang/Object;"]),
    |class| use_member(class, &[ICONST_0, NEWARRAY, 4], INVOKEVIRTUAL, [OBJECT, "finalize", "()V"]),
    |class| use_member(class, &[ALOAD_0], INVOKESPECIAL, ["java/lang/String", "length", "()I"]),
    |class| use_member(class, &[ALOAD_0], INVOKESPECIAL, ["java/lang/Runnable", "run", "()V"]),
    |class| use_member(class, &[ALOAD_1], INVOKESPECIAL, [OBJECT, "hashCode", "()I"]),
    |class| use_member(class, &[ALOAD_0], INVOKESPECIAL, [OBJECT, "<init>", "()V"]),
    |class| returns(class, "Ljava/lang/Object;", "Ljava/lang/Runnable;"),
    |class| returns(class, "LMissing;", "Ljava/lang/Runnable;"),
    |class| returns(class, "LMissing;", "Ljava/lang/Number;"),
    |class| returns(class, "[I", "Ljava/lang/Runnable;"),
    |class| returns(class, "[[I", "[Ljava/io/Serializable;"),
    |class| returns(class, "[I", "[Ljava/lang/Object;"),
    |class| returns(class, "[B", "[Z"),
    |class| returns(class, "[Ljava/lang/String;", "Ljava/lang/Runnable;"),
    |class| returns(class, "[[I", "Ljava/lang/Runnable;"),
    |class| returns(class, "[[I", "[Ljava/lang/Runnable;"),
    |class| returns(class, "[Ljava/lang/Object;", "[Ljava/lang/Runnable;"),
    |class| run(class, &[ICONST_0, LNEG, RETURN]),
];

/// Classes, fields and methods with every combination of up to two flags beyond the usual ones.
fn flag_combinations(major: u16) -> Vec<Vec<u8>> {
    let mut files = Vec::new();
    for flags in (0..16).flat_map(|high| (0..=high).map(move |low| 1u16 << high | 1 << low)) {
        for owner in [0x421, 0x601] {
            let class = |access| {
                let mut class = Class::new(major);
                class.access = access;
                class
            };
            files.push(class(flags | owner & 0x200).bytes());
            files.push(class(owner).field(flags ^ 0x19, "a", "I").bytes());
            for (name, flags) in [("a", flags), ("a", flags ^ 0x401), ("<init>", flags)] {
                let code: &[u8] = if flags & 0x500 == 0 { &[ACONST_NULL, ATHROW] } else { &[] };
                files.push(class(owner).method(flags, name, "()V", code).bytes());
            }
        }
    }
    files
}

/// `same_text` says whether the first lines of the messages must be equal too.
fn assert_agreement(test: &str, files: &[Vec<u8>], same_text: fn(&[u8]) -> bool) {
    let mut differences = Vec::new();
    for (number, (file, theirs)) in files.iter().zip(hotspot::judge(test, files)).enumerate() {
        let ours = COMMON.judge(file, true);
        if ours.error != theirs.error || (same_text(file) && ours.first_line() != theirs.first_line()) {
            let [theirs, ours] = [theirs, ours].map(|verdict| format!("{} {:?}", verdict.error, verdict.first_line()));
            differences.push(format!("file {number}, version {}: HotSpot {theirs}, we {ours}", file[7]));
        }
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}

fn in_versions(builds: &[Build], majors: &[u16]) -> Vec<Vec<u8>> {
    majors.iter().flat_map(|&major| builds.iter().map(move |build| build(&mut Class::new(major)).bytes())).collect()
}

#[test]
fn format_errors() {
    assert_agreement("formats", &in_versions(FORMATS, &[61, 60, 55, 53, 51, 49, 48, 45]), |_| true);
}

#[test]
fn type_errors() {
    // The wording of HotSpot's old verifier is not followed.
    assert_agreement("types", &in_versions(TYPES, &[61, 50, 49]), |file| file[7] > 50);
}

#[test]
fn access_flags() {
    assert_agreement("flags", &[48, 49, 52, 61].map(flag_combinations).concat(), |_| false);
}

#[test]
fn versions() {
    let version = |(major, minor): (u16, u16)| {
        let mut file = Class::new(major).bytes();
        file[4..6].copy_from_slice(&minor.to_be_bytes());
        file
    };
    let files = [(44, 0), (45, 3), (55, 7), (56, 1), (60, 0xffff), (61, 0), (62, 0)].map(version);
    assert_agreement("versions", &files, |_| true);
    assert!(parse(&version((61, 0xffff)), Checks::Full).unwrap().needs_preview());
}

#[test]
fn a_class_must_have_the_expected_name() {
    let error = parse_named(&Class::new(61).bytes(), Checks::Trusted, Some(b"a/Other")).unwrap_err();
    assert_eq!((error.kind, error.message.as_str()), (ErrorKind::NoClassDefFound, "a/Other (wrong name: Test)"));
}

#[test]
fn relaxed_checks_allow_any_name() {
    let file = Class::new(46).field(0, "a-b", "I").bytes();
    assert!(parse(&file, Checks::Full).is_err());
    assert!(parse(&file, Checks::RelaxedNames).is_ok());
}
