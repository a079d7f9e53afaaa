//! Calling Java methods from Rust.

use crate::frames::{Frame, FrameKind};
use crate::{
    ClassRef, Handle, MethodRef, Result, Thread, Thrown, compiled, interpreter, java, linking, natives, probes,
};
use smallvec::SmallVec;
use vmd_classfile::{BasicType, access};
use vmd_heap::ObjRef;

/// An argument or result. Booleans, bytes, chars and shorts travel as `Int`, as in bytecode.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    Void,
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Object(Option<Handle>),
}

macro_rules! values_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}
values_from!(bool => Int, i8 => Int, u16 => Int, i16 => Int, i32 => Int, i64 => Long, f32 => Float, f64 => Double);
values_from!(Handle => Object, Option<Handle> => Object);

impl From<()> for Value {
    fn from((): ()) -> Value {
        Value::Void
    }
}

impl Value {
    pub const NULL: Value = Value::Object(None);

    pub fn object(self) -> Option<Handle> {
        let Value::Object(object) = self else { panic!("{self:?} is not an object") };
        object
    }

    pub fn int(self) -> i32 {
        let Value::Int(value) = self else { panic!("{self:?} is not an int") };
        value
    }

    pub fn long(self) -> i64 {
        let Value::Long(value) = self else { panic!("{self:?} is not a long") };
        value
    }

    /// The value as the interpreter stores it.
    ///
    /// # Safety
    /// For an object, as for [`Handle::raw`].
    #[inline]
    pub unsafe fn to_slot(self) -> u64 {
        match self {
            Value::Void => 0,
            Value::Int(value) => u64::from(value as u32),
            Value::Long(value) => value as u64,
            Value::Float(value) => value.to_bits().into(),
            Value::Double(value) => value.to_bits(),
            // SAFETY: by the contract.
            Value::Object(object) => ObjRef::to_bits(object.map(|object| unsafe { object.raw() })) as u64,
        }
    }

    /// # Safety
    /// If the type is `Reference`, `slot` is null or a current reference.
    #[inline]
    pub unsafe fn from_slot(thread: &Thread, basic_type: BasicType, slot: u64) -> Value {
        match basic_type {
            BasicType::Void => Value::Void,
            BasicType::Long => Value::Long(slot as i64),
            BasicType::Float => Value::Float(f32::from_bits(slot as u32)),
            BasicType::Double => Value::Double(f64::from_bits(slot)),
            // SAFETY: by the contract.
            BasicType::Reference => unsafe { ObjRef::from_bits(slot as usize) }.map(|raw| thread.handle(raw)).into(),
            _ => Value::Int(slot as i32),
        }
    }
}

/// Runs exactly `method`, whatever its kind, and returns its result as a slot. An exception is left pending.
/// The upper half of a slot that holds 32 bits is arbitrary, in arguments and results alike.
///
/// # Safety
/// `arguments` holds slots that fit the method's descriptor. No frame reports them, and they may be overwritten.
pub unsafe fn invoke(thread: &Thread, method: MethodRef, arguments: *mut u64) -> u64 {
    // SAFETY: by the contract.
    unsafe {
        if thread.native_stack_is_low() {
            thread.throw_stack_overflow();
            return 0;
        }
        match route(thread, method, arguments) {
            Ok(Route::Interpret(method)) => interpreter::interpret(thread, method, arguments),
            Ok(Route::Compiled(method)) => compiled::enter(thread, method, arguments),
            Ok(Route::Native(method)) => natives::call(thread, method, arguments),
            Ok(Route::Probed(method)) => probes::call(thread, method, arguments),
            Err(Thrown) => 0,
        }
    }
}

pub(crate) enum Route {
    Interpret(MethodRef),
    Compiled(MethodRef),
    Native(MethodRef),
    Probed(MethodRef),
}

/// Decides how a call runs, and counts it if it will be interpreted.
///
/// # Safety
/// As for [`invoke`].
#[inline]
pub(crate) unsafe fn route(thread: &Thread, mut method: MethodRef, arguments: *mut u64) -> Result<Route> {
    while let Some(linker) = method.linker {
        // SAFETY: by the contract.
        method = unsafe { linking::linker_target(thread, linker, method, arguments) }?;
    }
    if method.is_diverted() {
        if method.is_probed() {
            return Ok(Route::Probed(method));
        }
        method = method.current();
    }
    if compiled::has_code(method) {
        return Ok(Route::Compiled(method));
    } else if method.is(access::NATIVE) {
        return Ok(Route::Native(method));
    } else if !method.is_prepared() && !method.prepare() {
        // SAFETY: a method without code is abstract, so it has a receiver.
        let receiver = unsafe { ObjRef::from_bits(arguments.read() as usize) };
        let resolved = interpreter::method_being_called(thread).filter(|resolved| resolved.has_signature_of(method));
        let class = receiver.map_or(method.class, crate::Class::of_object);
        return class.throw_abstract(thread, resolved.unwrap_or(method), Some(method));
    }
    if method.count_invocation() {
        let mut frame = Frame::outside_interpreter(FrameKind::Arguments, method, arguments);
        thread.within_frame(&mut frame, || compiled::method_is_warm(thread, method));
        if compiled::has_code(method) {
            return Ok(Route::Compiled(method));
        }
    }
    Ok(Route::Interpret(method))
}

impl Thread {
    /// Runs exactly `method`. Its class must be initialised, and the values must fit its descriptor.
    pub fn call(&self, method: MethodRef, arguments: &[Value]) -> Result<Value> {
        let mut slots = SmallVec::<[u64; 12]>::new();
        for argument in arguments {
            // SAFETY: the callee takes the slots over before any safepoint.
            slots.push(unsafe { argument.to_slot() });
            if matches!(argument, Value::Long(_) | Value::Double(_)) {
                slots.push(0);
            }
        }
        assert_eq!(slots.len(), usize::from(method.argument_slots), "argument slots of {method:?}");
        debug_assert!(!self.has_exception(), "calling {method:?} with an exception pending");
        // SAFETY: the slots fit, and a result is valid unless an exception is pending.
        unsafe {
            let result = invoke(self, method, slots.as_mut_ptr());
            self.check()?;
            Ok(Value::from_slot(self, method.return_type, result))
        }
    }

    /// Runs what `method` selects for the receiver, the first argument.
    pub fn call_virtual(&self, method: MethodRef, arguments: &[Value]) -> Result<Value> {
        let Some(receiver) = arguments[0].object() else { return self.throw_bare(java::NULL_POINTER) };
        self.call(receiver.class().select(self, method)?, arguments)
    }

    /// Initialises `class` and makes an instance with the constructor of this descriptor.
    pub fn construct(&self, class: ClassRef, descriptor: &str, arguments: &[Value]) -> Result<Handle> {
        let Some(constructor) = class.declared_method(b"<init>", descriptor.as_bytes()) else {
            return self.throw(java::NO_SUCH_METHOD, format!("{class:?}.<init>{descriptor}"));
        };
        class.initialize(self)?;
        let object = self.new_instance(class)?;
        let arguments: SmallVec<[Value; 8]> = std::iter::once(object.into()).chain(arguments.iter().copied()).collect();
        self.call(constructor, &arguments)?;
        Ok(object)
    }
}
