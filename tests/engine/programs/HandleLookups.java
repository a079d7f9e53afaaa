// flags: -esa
import static java.lang.invoke.MethodHandles.*;
import static java.lang.invoke.MethodType.methodType;
import static support.Cases.attempt;
import static support.Cases.show;

import java.lang.invoke.*;
import java.nio.ByteOrder;
import java.util.List;

/** Method and variable handles, with the class library checking what the VM tells it. */
public class HandleLookups {
    interface Face {
        String open();
        default String inherited() { return "inherited"; }
        private String own() { return "own"; }
        static String shared() { return "shared"; }
    }

    abstract static class Base implements Face {
        static long counter = 5;
        static final Object CONSTANT = "constant";
        volatile int number;
        String text = "text";
        String overridden() { return "base"; }
        abstract String unwritten();
        final String last() { return "last"; }
    }

    static class Derived extends Base {
        public String open() { return "open"; }
        String overridden() { return "derived"; }
        String unwritten() { return "written"; }
    }

    static final Lookup LOOKUP = lookup();
    static final MethodType TEXT = methodType(String.class);

    interface Finder {
        MethodHandle find() throws Throwable;
    }

    static void call(String label, Finder finder, Object... arguments) {
        show(label, () -> {
            MethodHandle handle = finder.find();
            return LOOKUP.revealDirect(handle) + " gives " + handle.invokeWithArguments(arguments);
        });
    }

    static void lookups(Derived derived) throws Exception {
        for (Class<?> holder : List.of(Face.class, Base.class, Derived.class)) {
            for (String name : List.of("open", "inherited", "own", "shared", "overridden", "last")) {
                call(holder.getSimpleName() + "." + name, () -> LOOKUP.findVirtual(holder, name, TEXT), derived);
            }
        }
        Lookup inside = privateLookupIn(Derived.class, LOOKUP);
        call("Object's by interface", () -> LOOKUP.findVirtual(Face.class, "getClass", methodType(Class.class)), derived);
        call("static", () -> LOOKUP.findStatic(Face.class, "shared", TEXT));
        call("not static", () -> LOOKUP.findStatic(Base.class, "last", TEXT));
        call("null receiver", () -> LOOKUP.findVirtual(Base.class, "last", TEXT), (Object) null);
        show("special", () -> inside.findSpecial(Base.class, "overridden", TEXT, Derived.class).invoke(derived));
        show("special default", () -> inside.findSpecial(Base.class, "inherited", TEXT, Derived.class).invoke(derived));
        show("special abstract", () -> inside.findSpecial(Base.class, "unwritten", TEXT, Derived.class).invoke(derived));
        call("constructor", () -> LOOKUP.findConstructor(String.class, methodType(void.class, char[].class)), new char[] {'a'});
        call("abstract class", () -> LOOKUP.findConstructor(Base.class, methodType(void.class)));
        call("no constructor", () -> LOOKUP.findConstructor(Base.class, methodType(void.class, int.class)));
        call("private", () -> LOOKUP.findVirtual(String.class, "isLatin1", methodType(boolean.class)));
        call("primitive", () -> LOOKUP.findVirtual(int.class, "toString", TEXT));
        call("getter", () -> LOOKUP.findGetter(Derived.class, "text", String.class), derived);
        call("setter", () -> LOOKUP.findStaticSetter(Derived.class, "counter", long.class), 6);
        call("static getter", () -> LOOKUP.findStaticGetter(Base.class, "counter", long.class));
        call("final setter", () -> LOOKUP.findStaticSetter(Base.class, "CONSTANT", Object.class));
        call("wrong kind", () -> LOOKUP.findGetter(Base.class, "counter", long.class));
        call("no field", () -> LOOKUP.findGetter(Base.class, "counter", int.class));
        call("unreflected", () -> LOOKUP.unreflect(Face.class.getMethod("inherited")), derived);
        call("unreflected field", () -> LOOKUP.unreflectGetter(Base.class.getDeclaredField("text")), derived);
        show("clone", () -> publicLookup().findVirtual(int[].class, "clone", methodType(Object.class)).invoke(new int[] {1}));
        show("caller", () -> LOOKUP.findStatic(MethodHandles.class, "lookup", methodType(Lookup.class)).invoke());
    }

    static void combinators() throws Exception {
        MethodHandle sum = LOOKUP.findStatic(Long.class, "sum", methodType(long.class, long.class, long.class));
        MethodHandle parse = LOOKUP.findStatic(Long.class, "parseLong", methodType(long.class, String.class));
        show("exact", () -> (long) sum.invokeExact(1L, 2L));
        show("inexact", () -> (int) sum.invokeExact(1, 2));
        show("converted", () -> (double) sum.invoke((byte) 1, (Object) 2));
        show("filtered", () -> filterArguments(insertArguments(sum, 0, 40L), 0, parse).invoke("2"));
        MethodHandle fallback = dropArguments(constant(long.class, -1L), 0, NumberFormatException.class);
        show("caught", () -> catchException(parse, NumberFormatException.class, fallback).invoke("x"));
        show("spread", () -> sum.asSpreader(long[].class, 2).invoke(new long[] {3, 4}));
        show("loop", () -> countedLoop(constant(int.class, 500), null, sum.asType(methodType(long.class, long.class, int.class))).invoke());
        SwitchPoint point = new SwitchPoint();
        MethodHandle guarded = point.guardWithTest(constant(float.class, 1f), constant(float.class, 2f));
        show("switch point", () -> {
            float before = (float) guarded.invokeExact();
            SwitchPoint.invalidateAll(new SwitchPoint[] {point});
            return before + " " + (float) guarded.invokeExact();
        });
    }

    static void variables(Derived derived) throws Exception {
        VarHandle number = LOOKUP.findVarHandle(Base.class, "number", int.class);
        VarHandle counter = LOOKUP.findStaticVarHandle(Base.class, "counter", long.class);
        VarHandle element = arrayElementVarHandle(String[].class);
        show("field", () -> number.compareAndSet(derived, 0, 3) + " " + number.getAndAdd(derived, 4) + " " + derived.number);
        show("static", () -> counter.getAndBitwiseOr(8L) + " " + (long) counter.getAcquire());
        show("element", () -> element.compareAndExchange(new String[] {"a"}, 0, "a", "b"));
        show("bounds", () -> element.get(new String[0], 0));
        show("view", () -> byteArrayViewVarHandle(int[].class, ByteOrder.BIG_ENDIAN).get(new byte[] {0, 0, 0, 1, 2}, 1));
        show("as handle", () -> number.toMethodHandle(VarHandle.AccessMode.GET).invoke(derived));
        attempt("wrong type", () -> number.set(derived, "text"));
        attempt("final", () -> LOOKUP.findStaticVarHandle(Base.class, "CONSTANT", Object.class).set("other"));
    }

    public static void main(String[] arguments) throws Exception {
        lookups(new Derived());
        combinators();
        variables(new Derived());
    }
}
