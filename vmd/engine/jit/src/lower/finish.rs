//! Joins Cranelift's output with the descriptions of the sites.

use super::Label;
use super::sites::CHECK;
use crate::{Bailout, Result, arch};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::{CompiledCode, ExceptionContextLoc, FinalizedMachExceptionHandler, FinalizedRelocTarget, ir};
use vmd_runtime::compiled::{Assembly, Origin, Position, Request, Scope, Site, Source, Stub, Trap, VirtualPlan};

/// The prologue checks the stack before the frame is made, so a frame must fit in the reserve beyond the limit.
const MAX_FRAME_BYTES: u32 = 16 << 10;

/// Marks the number of a home, among the indexes of a draft's values.
pub const AT_HOME: u32 = 1 << 31;

/// A site whose place in the code, and whose values' places in the frame, are not yet known.
pub struct Draft {
    pub origin: Origin,
    pub request: Request,
    pub scope: u32,
    pub operands: u8,
    pub guarded: bool,
    pub sources: Vec<Source>,
    pub objects: Vec<VirtualPlan>,
    pub references: Vec<u32>,
    /// The values are in the buffer, in order.
    pub buffered: bool,
}

pub struct Tables {
    pub buffer: ir::StackSlot,
    pub homes: ir::StackSlot,
    pub drafts: Vec<Draft>,
    pub scopes: Vec<Scope>,
    pub traps: Vec<Trap>,
    words: Vec<u64>,
}

impl Tables {
    pub fn new(buffer: ir::StackSlot, homes: ir::StackSlot) -> Tables {
        Tables { buffer, homes, drafts: Vec::new(), scopes: Vec::new(), traps: Vec::new(), words: Vec::new() }
    }

    pub fn word(&mut self, word: u64) -> u32 {
        self.words.iter().position(|&known| known == word).unwrap_or_else(|| {
            self.words.push(word);
            self.words.len() - 1
        }) as u32
    }
}

/// `assembly` holds the prologue so far.
pub fn assemble(compiled: &CompiledCode, tables: Tables, mut assembly: Assembly) -> Result<Assembly> {
    let Tables { buffer: slot, homes, mut drafts, scopes, traps, words } = tables;
    let buffer = &compiled.buffer;
    let frame = buffer.frame_layout().filter(|frame| frame.frame_to_fp_offset <= MAX_FRAME_BYTES);
    let frame = frame.ok_or(Bailout("the frame is too large"))?;
    let (buffer_start, start) = (frame.stackslots[slot].offset, assembly.bytes.len() as u32);
    let home = |place: u32| (place & AT_HOME != 0).then(|| frame.stackslots[homes].offset + 8 * (place ^ AT_HOME));
    let positions = &mut assembly.tables.positions;
    (positions.frame_start, positions.frame_bytes) = (start, frame.frame_to_fp_offset);
    assembly.bytes.extend_from_slice(buffer.data());
    for relocation in buffer.relocs() {
        let (Reloc::X86CallPCRel4, FinalizedRelocTarget::ExternalName(ir::ExternalName::User(stub))) =
            (relocation.kind, &relocation.target)
        else {
            return Err(Bailout("the processor lacks an instruction"));
        };
        assembly.stub_calls.push((start + relocation.offset, Stub::ALL[stub.as_u32() as usize]));
    }
    let mut labelled = Vec::new();
    for range in buffer.get_srclocs_sorted() {
        let origin = match Label::of(range.loc) {
            None => continue,
            Some(Label::Origin(origin)) => origin,
            Some(Label::Site(draft)) => {
                labelled.push((range.start..range.end, draft));
                drafts[draft].origin
            }
        };
        add_position(&mut assembly, start + range.start, origin);
    }
    let draft_at = |offset: u32| {
        let (range, draft) = labelled.get(labelled.partition_point(|(range, _)| range.end <= offset))?;
        (range.start <= offset).then_some(*draft)
    };
    let mut sites = Vec::new();
    for call in buffer.call_sites() {
        let Some(draft) = draft_at(call.ret_addr - 1) else { continue };
        let (mut spilled, mut handler) = (Vec::new(), None);
        for item in call.exception_handlers {
            match *item {
                FinalizedMachExceptionHandler::Context(ExceptionContextLoc::SPOffset(offset)) => spilled.push(offset),
                FinalizedMachExceptionHandler::Default(offset) => handler = Some(start + offset),
                _ => return Err(Bailout("a value is in a register across a call")),
            }
        }
        let draft = &mut drafts[draft];
        let buffered = draft.buffered;
        let brought = |index: u32| if buffered { buffer_start + 8 * index } else { spilled[index as usize] };
        let place = |index: u32| home(index).unwrap_or_else(|| brought(index));
        sites.push(add_site(&mut assembly, draft, start + call.ret_addr, handler, place));
    }
    let mut ranges = vec![Vec::new(); drafts.len()];
    labelled.iter().for_each(|(range, draft)| ranges[*draft].push(start + range.start..start + range.end));
    for check in buffer.traps().iter().filter(|trap| trap.code == CHECK) {
        let lost = Bailout("a check has no jump");
        let draft = draft_at(check.offset).ok_or(lost)?;
        let end = assembly.bytes.len() as u32;
        add_position(&mut assembly, end, drafts[draft].origin);
        let return_offset = arch::redirect_check(&mut assembly, &ranges[draft], start + check.offset).ok_or(lost)?;
        let place = |index| home(index).expect("a check brings no values");
        sites.push(add_site(&mut assembly, &mut drafts[draft], return_offset, None, place));
    }
    let tables = &mut assembly.tables;
    (tables.sites, tables.scopes, tables.traps, tables.words) = (sites, scopes, traps, words);
    Ok(assembly)
}

fn add_position(assembly: &mut Assembly, offset: u32, origin: Origin) {
    let list = &mut assembly.tables.positions.list;
    if list.last().is_none_or(|last| last.origin != origin) {
        list.push(Position { offset, origin });
    }
}

fn add_site(
    assembly: &mut Assembly,
    draft: &mut Draft,
    return_offset: u32,
    handler: Option<u32>,
    place: impl Fn(u32) -> u32,
) -> Site {
    let tables = &mut assembly.tables;
    let fields = draft.objects.iter_mut().flat_map(|object| &mut object.fields).map(|field| &mut field.2);
    for source in draft.sources.iter_mut().chain(fields) {
        if let Source::Frame32(at) | Source::Frame64(at) = source {
            *at = place(*at);
        }
    }
    // A state may mention a value twice, and Cranelift may have found that two are the same.
    let mut references: Vec<u16> = draft.references.iter().map(|&index| place(index) as u16).collect();
    references.sort_unstable();
    references.dedup();
    let site = Site {
        return_offset,
        handler: handler.and_then(std::num::NonZero::new),
        request: draft.request,
        scope: draft.scope,
        first_source: tables.sources.len() as u32,
        first_reference: tables.references.len() as u32,
        first_object: tables.objects.len() as u32,
        references: references.len() as u16,
        objects: draft.objects.len() as u16,
        operands: draft.operands,
        guarded: draft.guarded,
    };
    tables.sources.append(&mut draft.sources);
    tables.references.append(&mut references);
    tables.objects.append(&mut draft.objects);
    site
}
