//! Bytecode verification (JVMS 4.10).
//!
//! `type_checking` walks a method once, against its stack maps. Class files before version 50 have none, and those of
//! version 50 may have wrong ones: for them `inference` computes the types by dataflow. Both take what an instruction
//! may do from `operands`, `rules` and `members`, and load other classes only in `hierarchy`, when HotSpot would.

mod details;
mod frame;
mod hierarchy;
mod inference;
mod members;
mod operands;
mod rules;
mod stack_map;
mod type_checking;
mod types;

use self::frame::Frame;
use self::stack_map::DeclaredFrame;
use self::types::{Names, Type};
use crate::class::{ClassFile, Member};
use crate::code::Code;
use crate::descriptor;
use crate::error::{ErrorKind, FormatError, text};

/// What the verifier asks the runtime about classes.
pub trait Classes {
    type Class: Copy + PartialEq;
    type Error;

    /// The class being verified. Its superclasses are loaded.
    fn current(&self) -> Self::Class;
    /// Loads a class, never an array, with the current class's loader. It is neither linked nor initialised.
    fn load(&mut self, name: &[u8]) -> Result<Self::Class, Self::Error>;
    fn name(&self, class: Self::Class) -> &[u8];
    fn is_interface(&self, class: Self::Class) -> bool;
    fn superclass(&self, class: Self::Class) -> Option<Self::Class>;
    /// The access flags of a field or method that `class` itself declares.
    fn declared_access(&self, class: Self::Class, name: &[u8], descriptor: &[u8]) -> Option<u16>;
    /// Whether `class` has the same package name and loader as the current class.
    fn is_in_current_package(&self, class: Self::Class) -> bool;
}

#[derive(Debug, PartialEq, Eq)]
pub enum Error<E> {
    /// A `VerifyError`, or a `ClassFormatError` for what only the verifier reads.
    Rejected(FormatError),
    /// `Classes::load` failed.
    Loading(E),
}

/// Verifies a class that has passed the format checks.
pub fn verify<C: Classes>(class: &ClassFile<'_>, classes: &mut C) -> Result<(), Error<C::Error>> {
    if class.major >= 50 {
        match verify_by(Strategy::TypeChecking, class, classes) {
            Err(Error::Rejected(_)) if class.major == 50 => {}
            outcome => return outcome,
        }
    }
    verify_by(Strategy::Inference, class, classes)
}

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    TypeChecking,
    Inference,
}

fn verify_by<C: Classes>(strategy: Strategy, class: &ClassFile<'_>, classes: &mut C) -> Result<(), Error<C::Error>> {
    let mut names = Names::default();
    let (this, object) = (names.class(class.name), names.class(b"java/lang/Object"));
    let throwable = names.class(b"java/lang/Throwable");
    for method in &class.methods {
        let Some(code) = method.code(&class.pool) else { continue };
        let mut verifier = Verifier {
            class,
            classes,
            names: &mut names,
            strategy,
            this,
            object,
            throwable,
            method,
            max_stack: code.max_stack.into(),
            max_locals: code.max_locals.into(),
            frame: Frame::default(),
            locals_version: 0,
            stored_slots: 0,
            arguments: Vec::new(),
            bci: 0,
            instruction_bci: 0,
            watched_bci: None,
            watched_stack: Vec::new(),
            misfitted: None,
        };
        verifier.enter_method();
        let outcome = match strategy {
            Strategy::TypeChecking => verifier.check_types(&code).or_else(|failure| verifier.watch(failure, &code)),
            Strategy::Inference => verifier.infer_types(&code),
        };
        outcome.map_err(|failure| match failure {
            Failure::Invalid(problem) => Error::Rejected(verifier.report(*problem, &code)),
            Failure::Loading(error) => Error::Loading(error),
        })?;
    }
    Ok(())
}

/// Bounds the memory of one method's frames, at about 200 MB.
const MAX_STORED_SLOTS: usize = 1 << 24;

/// The state of verifying one method.
struct Verifier<'a, 'v, C: Classes> {
    class: &'v ClassFile<'a>,
    classes: &'v mut C,
    names: &'v mut Names<'a, C::Class>,
    strategy: Strategy,
    this: Type,
    object: Type,
    throwable: Type,
    method: &'v Member<'a>,
    max_stack: usize,
    max_locals: usize,
    frame: Frame,
    /// Changes with the frame's locals, so that a handler need not see the same ones twice.
    locals_version: u64,
    stored_slots: usize,
    /// Spare memory for the parameter types of a call.
    arguments: Vec<Type>,
    /// Where an error is reported.
    bci: usize,
    instruction_bci: usize,
    /// The instruction at which an earlier pass failed, and the operands that it began with.
    watched_bci: Option<usize>,
    watched_stack: Vec<Type>,
    /// The declared frame that the current one did not fit.
    misfitted: Option<DeclaredFrame>,
}

enum Problem {
    /// A `VerifyError`, with what the "Reason" of its details says.
    Invalid { message: String, reason: String, shows_frames: bool },
    /// A `ClassFormatError` that names the method.
    Malformed(String),
    /// A `ClassFormatError` that does not.
    MalformedStackMap(&'static str),
}

enum Failure<E> {
    Invalid(Box<Problem>),
    Loading(E),
}

type Verified<C, T = ()> = Result<T, Failure<<C as Classes>::Error>>;

impl<E> From<Problem> for Failure<E> {
    #[cold]
    fn from(problem: Problem) -> Self {
        Self::Invalid(Box::new(problem))
    }
}

#[cold]
fn invalid<E>(message: impl Into<String>) -> Failure<E> {
    invalid_because(message, "Error exists in the bytecode")
}

#[cold]
fn invalid_because<E>(message: impl Into<String>, reason: impl Into<String>) -> Failure<E> {
    Problem::Invalid { message: message.into(), reason: reason.into(), shows_frames: false }.into()
}

/// For a reason that lies in the current frame.
#[cold]
fn invalid_frame<E>(message: impl Into<String>, reason: impl Into<String>) -> Failure<E> {
    Problem::Invalid { message: message.into(), reason: reason.into(), shows_frames: true }.into()
}

#[inline]
fn require<E>(holds: bool, message: &str) -> Result<(), Failure<E>> {
    if holds { Ok(()) } else { Err(invalid(message)) }
}

impl<C: Classes> Verifier<'_, '_, C> {
    /// Goes through the method again to see the operands of the instruction that failed, which it has popped by now.
    fn watch(&mut self, failure: Failure<C::Error>, code: &Code<'_>) -> Verified<C> {
        if !matches!(&failure, Failure::Invalid(problem) if matches!(**problem, Problem::Invalid { shows_frames: true, .. }))
        {
            return Err(failure);
        }
        (self.frame, self.stored_slots, self.bci) = (Frame::default(), 0, 0);
        self.watched_bci = Some(self.instruction_bci);
        self.enter_method();
        self.check_types(code).and(Err(failure))
    }

    fn enter_method(&mut self) {
        if !self.method.is_static() {
            self.frame.this_uninitialized = self.method.name == b"<init>" && self.this != self.object;
            self.frame.locals.push(if self.frame.this_uninitialized { Type::UninitializedThis } else { self.this });
        }
        for parameter in descriptor::parameters(self.method.descriptor) {
            self.frame.locals.extend(self.names.value(parameter).slots());
        }
    }

    /// Accounts for frames that are kept until the method is done.
    fn reserve(&mut self, slots: usize) -> Verified<C> {
        self.stored_slots += slots;
        require(self.stored_slots <= MAX_STORED_SLOTS, "Method has too many frames and local variables to verify")
    }

    fn report(&self, problem: Problem, code: &Code<'_>) -> FormatError {
        let (class, name, descriptor) = (text(self.class.name), text(self.method.name), text(self.method.descriptor));
        let old_prefix = format!("(class: {class}, method: {name} signature: {descriptor})");
        match (problem, self.strategy) {
            (Problem::Invalid { message, .. }, Strategy::Inference) => {
                FormatError::new(ErrorKind::Verify, format!("{old_prefix} {message}"))
            }
            (Problem::Invalid { message, reason, shows_frames }, Strategy::TypeChecking) => {
                let details = self.details(&reason, shows_frames, code);
                FormatError::new(ErrorKind::Verify, format!("{message}\n{details}"))
            }
            (Problem::Malformed(message), Strategy::Inference) => {
                FormatError::format(format!("{old_prefix} {message}"))
            }
            (Problem::Malformed(message), Strategy::TypeChecking) => {
                let method = descriptor::external_method(self.class.name, self.method.name, self.method.descriptor);
                FormatError::format(format!("{message} in method '{method}'"))
            }
            (Problem::MalformedStackMap(message), _) => {
                FormatError::format(format!("StackMapTable format error: {message}"))
            }
        }
    }
}
