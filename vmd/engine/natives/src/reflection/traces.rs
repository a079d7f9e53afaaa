//! `StackTraceElement`s for throwables and threads, and the messages of `NullPointerException`.

use super::classes;
use super::jdk::trace_element as fields;
use vmd_classfile::null_messages;
use vmd_runtime::exceptions::backtrace;
use vmd_runtime::{Handle, MethodRef, Result, Thread, flags, java, jdk, strings};

const UNKNOWN_LINE: i32 = -1;
const NATIVE_LINE: i32 = -2;

/// Describes a frame. `line` is `None` where the class file gives none.
pub fn fill_element(thread: &Thread, element: Handle, method: MethodRef, line: Option<u16>) -> Result<()> {
    let class = method.class;
    let intern = |text: Option<&[u8]>| text.map(|text| strings::intern_mutf8(thread, text)).transpose();
    element.set_object(&fields::HOLDER, Some(class.mirror()));
    element.set_object(&fields::CLASS_NAME, Some(classes::name(thread, class)?));
    element.set_object(&fields::METHOD_NAME, intern(Some(method.name))?);
    element.set_object(&fields::FILE_NAME, intern(method.file.source_file())?);
    let loader_name = class.loader.object(thread).and_then(|loader| loader.object(thread, &jdk::loader::NAME));
    element.set_object(&fields::LOADER_NAME, loader_name);
    if let Some(module) = &class.module().name {
        let intern = |text: &String| strings::intern_mutf8(thread, &vmd_runtime::mutf8::encode(text.encode_utf16()));
        element.set_object(&fields::MODULE_NAME, Some(intern(&module.name)?));
        element.set_object(&fields::MODULE_VERSION, module.version.get().map(intern).transpose()?);
    }
    let missing = if method.is(vmd_classfile::access::NATIVE) { NATIVE_LINE } else { UNKNOWN_LINE };
    element.set(&fields::LINE, line.map_or(missing, i32::from));
    Ok(())
}

/// A `StackTraceElement[]` for frames as [`Thread::stack_trace`] gives them. The caller keeps their classes alive.
pub fn stack_trace_elements(thread: &Thread, frames: &[(MethodRef, Option<usize>)]) -> Result<Handle> {
    let class = fields::CLASS.initialized(thread)?;
    thread.new_array_from(class, frames, |&(method, bci)| {
        let element = thread.new_instance(class)?;
        fill_element(thread, element, method, bci.and_then(|bci| method.line_at(bci))).map(|()| Some(element))
    })
}

/// Fills in the blank `elements` from a throwable's backtrace.
pub fn fill_elements(thread: &Thread, elements: Handle, throwable: Handle) -> Result<()> {
    let frames = backtrace::frames(thread, throwable);
    if frames.len() != elements.length() {
        return thread.throw_bare(java::INDEX_OUT_OF_BOUNDS);
    }
    frames.into_iter().enumerate().try_for_each(|(index, (method, bci))| {
        thread.scope(|| match elements.element(thread, index) {
            Some(element) => fill_element(thread, element, method, bci.and_then(|bci| method.line_at(bci))),
            None => thread.throw_bare(java::NULL_POINTER),
        })
    })
}

/// The stacks of `threads` at one moment, with null for each that is not alive.
pub fn dump_threads(thread: &Thread, threads: Handle) -> Result<Handle> {
    let traces = thread.stop_the_world("ThreadDump", |_| {
        let trace = |index| {
            let trace = Thread::of(threads.element(thread, index)?)?.stack_trace();
            // Once the world goes on, only these handles keep the frames' classes loaded.
            for (method, _) in trace.iter().filter(|(method, _)| !method.class.is_permanent) {
                thread.copy_handle(method.class.mirror());
            }
            Some(trace)
        };
        (0..threads.length()).map(trace).collect::<Vec<_>>()
    });
    let trace_class = fields::CLASS.load(thread)?.array_class(thread)?;
    thread.new_array_from(trace_class, traces, |trace| {
        trace.map(|trace| stack_trace_elements(thread, &trace)).transpose()
    })
}

/// Says what was null, if the VM itself threw the exception.
pub fn null_pointer_message(thread: &Thread, exception: Handle) -> Result<Option<Handle>> {
    let origin = backtrace::origin(thread, exception).filter(|_| flags::SHOW_CODE_DETAILS_IN_EXCEPTION_MESSAGES.get());
    let message = origin.and_then(|(method, bci)| {
        let (code, bci) = (method.declared_code()?, method.body()?.original_bci(bci));
        null_messages::describe(&method.file.pool, &code, method.descriptor, method.is_static(), bci)
    });
    message.map(|message| strings::from_str(thread, &message)).transpose()
}
