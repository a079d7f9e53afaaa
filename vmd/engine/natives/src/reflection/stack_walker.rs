//! `StackWalker`, which takes frames in batches.
//!
//! All of a walk happens inside its `callStackWalk`, so the frames below that stay as they are. A walk's state is
//! just how many of them it has passed, and its anchor is its place among the thread's nested walks, from 1.

use super::jdk::{ABSTRACT_WALKER, DO_STACK_WALK, frame_info};
use super::{member_names, traces};
use std::cell::RefCell;
use std::ops::ControlFlow::{Break, Continue};
use vmd_runtime::{ClassRef, Handle, MethodRef, Result, Thread, java, mutf8};

const CLASSES_ONLY: i64 = 0x2;
const GET_CALLER_CLASS: i64 = 0x4;
const SHOW_HIDDEN: i64 = 0x20;
const LIVE_FRAMES: i64 = 0x100;

thread_local! {
    /// For each open walk, outermost first, the frames that it has passed.
    static PASSED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Where the next frames go: at most `size` of them into `buffer`, from `start` on.
#[derive(Clone, Copy)]
pub struct Batch {
    pub mode: i64,
    pub size: i32,
    pub start: i32,
    pub buffer: Handle,
}

fn is_walker(class: ClassRef) -> bool {
    class.name == b"java/lang/StackWalker" || ABSTRACT_WALKER.includes(class)
}

/// The next frames of the open walk `walk`, counted from 0. The first batch leaves out the walker's own frames and
/// then `skip` more.
fn next_frames(thread: &Thread, walk: usize, batch: Batch, mut skip: i32) -> Vec<(MethodRef, Option<usize>)> {
    let (mut walks_above, earlier) = PASSED.with_borrow(|passed| (passed.len() - walk, passed[walk]));
    let shows_hidden = batch.mode & (SHOW_HIDDEN | GET_CALLER_CLASS) == SHOW_HIDDEN;
    let (mut frames, mut passed, mut in_walker) = (Vec::new(), 0, earlier == 0);
    thread.walk(|frame| {
        let method = frame.method;
        if walks_above > 0 {
            walks_above -= usize::from(method.name == b"callStackWalk" && is_walker(method.class));
            return Continue(());
        } else if frames.len() == batch.size as usize {
            return Break(());
        }
        passed += 1;
        in_walker = in_walker && is_walker(method.class);
        if passed <= earlier || in_walker {
            return Continue(());
        } else if skip > 0 {
            skip -= 1;
        } else if shows_hidden || !method.is_hidden() {
            frames.push((method, frame.bci));
        }
        Continue(())
    });
    PASSED.with_borrow_mut(|all| all[walk] = passed.max(earlier));
    frames
}

/// Returns the index after the last frame.
fn fill(thread: &Thread, walk: usize, batch: Batch, skip: i32) -> Result<i32> {
    if batch.start < 0 || batch.size < 0 || batch.start as usize + batch.size as usize > batch.buffer.length() {
        return thread.throw(java::ILLEGAL_ARGUMENT, "not enough space in buffers");
    }
    let frames = next_frames(thread, walk, batch, skip);
    if let Some((first, _)) = frames.first()
        && batch.mode & GET_CALLER_CLASS != 0
        && first.is_caller_sensitive()
    {
        let name = format!("{:?}.{}{}", first.class, mutf8::text(first.name), mutf8::text(first.descriptor));
        let message = format!("StackWalker::getCallerClass called from @CallerSensitive {name} method");
        return thread.throw(java::UNSUPPORTED_OPERATION, message);
    }
    for (index, &(method, bci)) in (batch.start as usize..).zip(&frames) {
        if batch.mode & CLASSES_ONLY != 0 {
            batch.buffer.set_element(index, Some(method.class.mirror()));
            continue;
        }
        let info = batch.buffer.element(thread, index).expect("the walker makes its frames in advance");
        member_names::bind_reflected(member_name(thread, info), method);
        info.set(&frame_info::BCI, bci.zip(method.body()).map_or(0, |(bci, body)| body.original_bci(bci) as i32));
    }
    Ok(batch.start + frames.len() as i32)
}

fn member_name(thread: &Thread, info: Handle) -> Handle {
    info.object(thread, &frame_info::MEMBER).expect("a frame is made with its member name")
}

/// Fills the first batch, and calls the walker back to consume it and any more.
pub fn walk(thread: &Thread, walker: Handle, skip: i32, batch: Batch) -> Result<Option<Handle>> {
    if batch.mode & LIVE_FRAMES != 0 {
        return thread.throw(java::UNSUPPORTED_OPERATION, "this VM does not show locals and operands to a StackWalker");
    }
    let anchor = PASSED.with_borrow_mut(|passed| {
        passed.push(0);
        passed.len()
    });
    let result = fill(thread, anchor - 1, batch, skip).and_then(|end| {
        let (anchor, size, start) = ((anchor as i64).into(), batch.size.into(), batch.start.into());
        DO_STACK_WALK.call(thread, &[walker.into(), anchor, skip.into(), size, start, end.into()])
    });
    PASSED.with_borrow_mut(Vec::pop);
    Ok(result?.object())
}

pub fn continue_walk(thread: &Thread, anchor: i64, batch: Batch) -> Result<i32> {
    match (1..=PASSED.with_borrow(Vec::len) as i64).contains(&anchor) {
        true => fill(thread, anchor as usize - 1, batch, 0),
        false => thread.throw(java::INTERNAL, "doStackWalk: corrupted buffers"),
    }
}

/// `StackFrame.toStackTraceElement`.
pub fn fill_element(thread: &Thread, element: Handle, info: Handle) -> Result<()> {
    let Some(method) = member_names::method(member_name(thread, info)) else {
        return thread.throw(java::INTERNAL, "the frame has not been filled in");
    };
    let bci = info.get::<i32>(&frame_info::BCI) as usize;
    traces::fill_element(
        thread,
        element,
        method,
        method.declared_code().and_then(|code| code.line_at(&method.file.pool, bci)),
    )
}
