import static support.Cases.show;
import static support.Cases.sorted;

import java.io.IOException;
import java.io.Serializable;
import java.lang.annotation.*;
import java.lang.reflect.*;
import java.util.List;
import java.util.Map;

/** What reflection says about classes, members, generics, annotations and records. */
public class ReflectedClasses {
    @Retention(RetentionPolicy.RUNTIME)
    @Inherited
    @interface Number { long value() default 1L << 40; }

    @Retention(RetentionPolicy.RUNTIME)
    @interface Everything {
        int i() default 1;
        float f() default 1.5f;
        double d() default Double.NaN;
        char c() default 'x';
        boolean z() default true;
        String text() default "caf\u00e9\0";
        Class<?> type() default int[].class;
        Thread.State state() default Thread.State.NEW;
        Number[] nested() default {@Number(2), @Number};
    }

    @Retention(RetentionPolicy.RUNTIME)
    @Target(ElementType.TYPE_USE)
    @interface Use { String value(); }

    @Number(3)
    protected abstract static class Sample<T extends Comparable<T>> implements @Use("face") Serializable, Cloneable {
        @Number public static final int FIRST = 1;
        private transient volatile Map<@Use("key") String, ? super T[]> second;

        Sample() {}
        @Number protected <U> Sample(@Number(4) U only, int... rest) throws IOException {}
        abstract <E extends Exception> @Use("result") List<T> generic(T one, @Number(5) long two) throws E;
        private static synchronized native void plain();
    }

    private final class Inner extends Sample<String> {
        <E extends Exception> List<String> generic(String one, long two) { return null; }
    }

    enum Colour { RED { }, GREEN }
    record Point<T>(@Number(6) int x, @Use("y") List<T> y) { Point { } }
    record Empty() {}

    static final Object IN_INITIALIZER = new Object() {};

    static void describe(Class<?> type) {
        show(type.getName(), () -> new Object[] {type.toGenericString(), type.getModifiers(), type.getSimpleName(),
            type.getCanonicalName(), type.getSuperclass(), type.getInterfaces(), type.getGenericSuperclass(), type.getComponentType()});
        show("  kind", () -> new boolean[] {type.isInterface(), type.isArray(), type.isPrimitive(), type.isEnum(), type.isRecord(),
            type.isAnnotation(), type.isMemberClass(), type.isLocalClass(), type.isAnonymousClass(), type.isSealed()});
        show("  around", () -> new Object[] {type.getDeclaringClass(), type.getEnclosingClass(), type.getEnclosingMethod(),
            type.getEnclosingConstructor(), type.getSigners(), type.getAnnotations(), type.getAnnotatedInterfaces()});
        for (Field field : type.getDeclaredFields()) {
            show("  field", () -> new Object[] {field.toGenericString(), field.getModifiers(), field.getAnnotations(), field.getAnnotatedType()});
        }
        show("  methods", () -> details(type.getDeclaredMethods()));
        show("  constructors", () -> details(type.getDeclaredConstructors()));
        show("  public", () -> type.getFields().length + " " + type.getMethods().length + " " + type.getConstructors().length);
        for (RecordComponent part : type.isRecord() ? type.getRecordComponents() : new RecordComponent[0]) {
            show("  component", () -> new Object[] {part, part.getGenericType(), part.getAccessor(), part.getAnnotations(), part.getAnnotatedType()});
        }
    }

    static Object details(Executable[] all) {
        return sorted(java.util.Arrays.stream(all).map(each -> java.util.Arrays.deepToString(new Object[] {
            each.toGenericString(), each.getModifiers(), each.getParameters(), each.getAnnotations(),
            each.getParameterAnnotations(), each.getAnnotatedReturnType(),
            each instanceof Method method ? method.getDefaultValue() : null})).toArray());
    }

    public static void main(String[] arguments) {
        class Local {}
        for (Class<?> type : List.of(void.class, int.class, int[][].class, Inner[].class, Runnable[].class, Runnable.class, Object.class,
                Sample.class, Inner.class, Local.class, IN_INITIALIZER.getClass(), Colour.class, Colour.RED.getClass(), Point.class,
                Empty.class, Everything.class)) {
            describe(type);
        }
        show("member classes", () -> sorted(ReflectedClasses.class.getDeclaredClasses()));
        show("the VM's own fields", () -> java.util.Arrays.stream(Class.class.getDeclaredFields()).map(Field::getName).toList());
        List<Class<?>> types = List.of(Object.class, int.class, long.class, int[].class, Object[].class, Cloneable.class, Cloneable[].class,
            String[].class, CharSequence[].class, int[][].class, Inner.class, Sample.class, Runnable.class);
        for (Class<?> to : types) {
            show(to + " takes", () -> types.stream().filter(to::isAssignableFrom).toList());
        }
        show("null", () -> Object.class.isInstance(null) + " " + Object.class.isAssignableFrom(null));
    }
}
