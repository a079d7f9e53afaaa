//! The optimisations that need a whole graph.

mod cleanup;
mod escape;
mod hoist;
mod rebuild;

use crate::emit::Constants;
use crate::ir::{Graph, Loops};
use escape::Removable;
use vmd_runtime::Thread;

/// Each round removes one level of objects that were held only by other removed objects.
const ESCAPE_ROUNDS: usize = 4;

pub struct Options {
    pub remove_allocations: bool,
    /// The code rests on assumptions, so the interpreter must be able to take over at any safepoint.
    pub may_be_invalidated: bool,
}

pub fn optimize(thread: &Thread, mut graph: Graph, constants: &mut Constants, options: &Options) -> Graph {
    for round in 0..ESCAPE_ROUNDS {
        cleanup::tidy(&mut graph);
        let removable = if options.remove_allocations { Removable::find(&graph) } else { Removable::default() };
        if removable.is_empty() && round > 0 {
            break;
        }
        graph = rebuild::rebuild(&graph, &removable, constants);
        thread.safepoint();
    }
    let loops = Loops::of(&graph);
    if !loops.0.is_empty() {
        cleanup::tidy(&mut graph);
        hoist::optimize_loops(&mut graph, &loops);
        graph = rebuild::rebuild(&graph, &Removable::default(), constants);
    }
    cleanup::coarsen_locks(&mut graph);
    cleanup::drop_needless_states(&mut graph, options.may_be_invalidated);
    cleanup::tidy(&mut graph);
    graph
}
