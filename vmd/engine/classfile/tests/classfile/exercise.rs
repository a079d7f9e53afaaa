//! Runs all of the crate on arbitrary bytes. The mutation tests and the fuzz target share it.

use vmd_classfile::opcode::*;
use vmd_classfile::slots::{Liveness, SlotKind, SlotMaps};
use vmd_classfile::verify::{Classes, verify};
use vmd_classfile::{Checks, ClassFile, Code, Member, access, null_messages, parse, subroutines};

/// A world in which every name loads, and its length decides what kind of class it is.
struct Invented(Vec<Vec<u8>>);

impl Classes for Invented {
    type Class = usize;
    type Error = ();

    fn current(&self) -> usize {
        1
    }

    fn load(&mut self, name: &[u8]) -> Result<usize, ()> {
        Ok(self.0.iter().position(|known| known == name).unwrap_or_else(|| {
            self.0.push(name.to_vec());
            self.0.len() - 1
        }))
    }

    fn name(&self, class: usize) -> &[u8] {
        &self.0[class]
    }

    fn is_interface(&self, class: usize) -> bool {
        class > 0 && !self.0[class].len().is_multiple_of(8)
    }

    fn superclass(&self, class: usize) -> Option<usize> {
        (class > 0).then_some(class / 2)
    }

    fn declared_access(&self, _: usize, name: &[u8], _: &[u8]) -> Option<u16> {
        (name.len() == 5).then_some(access::PROTECTED)
    }

    fn is_in_current_package(&self, class: usize) -> bool {
        class == 1
    }
}

pub fn everything(bytes: &[u8]) {
    let Ok(class) = parse(bytes, Checks::Trusted) else {
        return assert!(parse(bytes, Checks::Full).is_err(), "full checks accept what cannot even be read");
    };
    let mut world = Invented(vec![b"java/lang/Object".to_vec(), class.name.to_vec()]);
    let is_verified = parse(bytes, Checks::RelaxedNames).is_ok() && verify(&class, &mut world).is_ok();
    let (pool, attributes) = (&class.pool, class.attributes);
    std::hint::black_box((
        attributes.record(pool),
        attributes.bootstrap_methods(pool).count(),
        attributes.signature(pool),
    ));
    for method in &class.methods {
        std::hint::black_box((
            method.attributes.annotation_types(pool).count(),
            method.attributes.method_parameters(pool),
        ));
        let Some(code) = method.code(pool) else { continue };
        for bci in code.instructions().map(|instruction| instruction.bci).step_by(1 + code.bytes.len() / 8) {
            null_messages::describe(pool, &code, method.descriptor, method.is_static(), bci);
            code.line_at(pool, bci);
        }
        if !subroutines::uses_subroutines(&code) {
            analyse(&class, method, &code, is_verified);
        } else if let Ok(inlined) = subroutines::inline(pool, &code) {
            analyse(&class, method, &inlined.code(), is_verified);
        }
    }
}

/// In verified code, the slot maps and liveness must agree with what each instruction reads.
pub fn analyse(class: &ClassFile<'_>, method: &Member<'_>, code: &Code<'_>, is_verified: bool) {
    use SlotKind::*;
    const FAMILY: [SlotKind; 5] = [Int, Long, Float, Double, Reference];
    let maps = SlotMaps::compute(&class.pool, code, method.descriptor, method.is_static());
    let liveness = Liveness::compute(code);
    for instruction in code.instructions() {
        let live = liveness.at(instruction.bci);
        let Some(state) = maps.at(instruction.bci).filter(|_| is_verified) else { continue };
        let place = || format!("{}.{} @{}", class.name.escape_ascii(), method.name.escape_ascii(), instruction.bci);
        let top_is =
            |kind: SlotKind| assert_eq!(state.stack.iter().nth_back(kind.slots() - 1), Some(&kind), "{}", place());
        assert!(state.stack.len() <= code.max_stack.into(), "{}", place());
        match instruction.local().unwrap_or((instruction.opcode, 0)) {
            (opcode @ ILOAD..=ALOAD, slot) => {
                assert_eq!(state.locals[usize::from(slot)], FAMILY[usize::from(opcode - ILOAD)], "{}", place());
                assert!(live.contains(slot.into()), "{}", place());
            }
            (opcode @ ISTORE..=ASTORE, slot) => {
                top_is(FAMILY[usize::from(opcode - ISTORE)]);
                let is_guarded = code.handlers.iter().any(|handler| handler.covers(instruction.bci));
                assert!(is_guarded || !live.contains(slot.into()), "{}", place());
            }
            (opcode @ IRETURN..=ARETURN, _) => top_is(FAMILY[usize::from(opcode - IRETURN)]),
            (opcode @ IADD..=DNEG, _) => top_is(FAMILY[usize::from(opcode - IADD) % 4]),
            (GETFIELD | ARRAYLENGTH | ATHROW | CHECKCAST | IFNULL, _) => top_is(Reference),
            _ => {}
        }
    }
}
