//! Parses a loop with a few, known iterations as straight code. Its indexes are then constants, which lets escape
//! analysis remove the arrays of calls with variable arity.

use super::flow::BytecodeLoop;
use super::{Parser, Slots};
use crate::Result;
use crate::ir::*;
use vmd_classfile::opcode::*;

const MAX_ITERATIONS: u64 = 8;
/// For all iterations together.
const MAX_BYTES: u64 = 240;
/// A compilation peels no more once it has this many nodes, or has peeled this many bytes, which may leave no node.
const NODE_BUDGET: usize = 2000;
const BYTE_BUDGET: u64 = 4000;

impl Parser<'_> {
    /// Parses the iterations of the loop that is about to be entered, for as long as its end is in sight. Any that
    /// remain are left to the loop itself, so a wrong estimate costs only code.
    pub(super) fn peel(&mut self, found: &BytecodeLoop) -> Result<()> {
        let flow = self.scope.flow.clone();
        let members = || flow.order.iter().filter(|&&block| found.members[block]);
        let bytes: u64 = members().flat_map(|&block| flow.instructions(block)).map(|at| at.bytes.len() as u64).sum();
        // One more than the iterations, for the test that ends the loop.
        for _ in 0..=MAX_ITERATIONS + 1 {
            let mut distances = self.scope.edges[found.header].iter().map(|edge| self.distance(found, &edge.slots));
            let distance = distances.next().flatten().filter(|&first| distances.all(|other| other == Some(first)));
            let pays =
                distance.is_some_and(|distance| distance <= MAX_ITERATIONS && distance.max(1) * bytes <= MAX_BYTES);
            if !pays || self.peeled_bytes >= BYTE_BUDGET || self.out.graph.nodes.len() >= NODE_BUDGET {
                break;
            } else if !self.task.is_thorough {
                self.held_back = true;
                break;
            }
            self.peeled_bytes += bytes;
            self.parse_block(found.header, None)?;
            self.parse_each(members().filter(|&&block| block != found.header))?;
            self.scope.headers.retain(|&header, _| !found.members[header]);
        }
        Ok(())
    }

    /// How far apart the two `int`s are that the header compares, if it does nothing else and they are constants.
    fn distance(&self, found: &BytecodeLoop, slots: &Slots) -> Option<u64> {
        let (graph, mut operands) = (&self.out.graph, Vec::new());
        let mut instructions = self.scope.flow.instructions(found.header);
        while let Some(instruction) = instructions.next() {
            let local = |index: u16| Some(slots.locals[usize::from(index)]).filter(|&value| value != Value::NONE);
            operands.push(match (instruction.local(), instruction.opcode) {
                (Some((ILOAD, index)), _) => graph.constant(local(index)?)?,
                (Some((ALOAD, index)), _) if instructions.next()?.opcode == ARRAYLENGTH => {
                    let array = &graph[local(index)?];
                    matches!(array.op, Op::NewArray(_)).then(|| graph.constant(array.args[0]))??
                }
                (_, ICONST_M1..=ICONST_5 | BIPUSH) => instruction.immediate()?.into(),
                (_, IFLT..=IFLE) => 0,
                (_, IF_ICMPLT..=IF_ICMPLE) => break,
                _ => return None,
            });
        }
        <[i64; 2]>::try_from(operands).ok().map(|[counter, limit]| counter.abs_diff(limit))
    }
}
