//! Real classes are accepted, by both verifiers, and the analyses make sense of them.

use vmd_classfile::{Checks, Constant, parse, subroutines};

use crate::world::{COMMON, World};
use crate::{exercise, hotspot};

/// The same class as version 49, which is verified by inference; `None` if it needs a later version.
pub fn as_version_49(file: &[u8]) -> Option<Vec<u8>> {
    let old = [&file[..4], &[0, 0, 0, 49], &file[8..]].concat();
    let class = parse(&old, Checks::Full).ok()?;
    let methods = class.methods.iter().filter_map(|method| method.code(&class.pool));
    let calls_interface_directly = methods.flat_map(|code| code.instructions()).any(|call| {
        use vmd_classfile::opcode::{INVOKESPECIAL, INVOKESTATIC};
        matches!(call.opcode, INVOKESPECIAL | INVOKESTATIC)
            && matches!(class.pool.get(call.pool_index()), Constant::InterfaceMethodRef { .. })
    });
    (!calls_interface_directly).then_some(old)
}

/// Gives how many classes verified as they are, and how many as version 49.
fn accepts_all(world: &World<'_>) -> (usize, usize) {
    let (mut verified, mut inferred, mut rejected) = (0, 0, Vec::new());
    for file in world.files {
        for (file, count) in [(Some(file), &mut verified), (as_version_49(file).as_ref(), &mut inferred)] {
            let Some(verdict) = file.map(|file| world.judge(file, false)) else { continue };
            match verdict.error.as_str() {
                "" => *count += 1,
                // An optional dependency is not installed.
                "java/lang/NoClassDefFoundError" => {}
                _ => rejected.push(verdict.message),
            }
        }
        let Ok(class) = parse(file, Checks::Trusted) else { continue };
        for method in &class.methods {
            if let Some(code) = method.code(&class.pool).filter(|code| !subroutines::uses_subroutines(code)) {
                exercise::analyse(&class, method, &code, true);
            }
        }
    }
    assert!(rejected.is_empty(), "{} rejected: {:#?}", rejected.len(), &rejected[..rejected.len().min(20)]);
    (verified, inferred)
}

#[test]
fn accepts_java_base_and_some_jars() {
    let ((verified, inferred), total) = (accepts_all(&COMMON), COMMON.files.len());
    assert!(verified > total * 9 / 10 && inferred > total / 2, "too many classes lack a dependency");
}

#[test]
#[ignore = "depends on what is installed"]
fn accepts_every_module_and_installed_jar() {
    let entries = std::fs::read_dir("/usr/share/java").unwrap().map(|entry| entry.unwrap().path());
    let jars: Vec<_> =
        entries.filter(|path| !path.is_symlink() && path.extension().is_some_and(|end| end == "jar")).collect();
    let sources: Vec<_> = ["jrt:/"].into_iter().chain(jars.iter().map(|jar| jar.to_str().unwrap())).collect();
    let mut world = World::of(hotspot::class_files(&sources).leak());
    let mut verified = 0;
    // Some jars are variants of each other, with different classes of one name.
    for source in sources {
        world.focus_on(hotspot::class_files(&[source]).leak());
        verified += accepts_all(&world).0;
    }
    println!("{verified} classes verified.");
}

#[test]
fn loads_the_classes_that_hotspot_loads() {
    let is_library = |file: &&Vec<u8>| parse(file, Checks::Trusted).unwrap().name.starts_with(b"org/apache/");
    let files: Vec<_> = COMMON.files.iter().filter(is_library).cloned().collect();
    let mut compared = 0;
    for (file, theirs) in files.iter().zip(hotspot::judge("loads", &files)) {
        if theirs.error.is_empty() {
            let ours = COMMON.judge(file, true);
            assert_eq!(ours.loaded, theirs.loaded, "{}", parse(file, Checks::Trusted).unwrap().name.escape_ascii());
            compared += 1;
        }
    }
    assert!(compared > 200, "only {compared} classes linked");
}
