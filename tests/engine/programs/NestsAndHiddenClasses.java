import static java.lang.invoke.MethodHandles.Lookup.ClassOption.NESTMATE;
import static support.Cases.attempt;
import static support.Cases.show;
import static support.Cases.sorted;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodHandles.Lookup;
import java.lang.reflect.Field;
import support.Assembler;

/** Private access within nests, sealed classes, and classes that have no name in any loader. */
public class NestsAndHiddenClasses {
    private static int secret = 7;

    sealed interface Shape permits Circle, Square {}
    record Circle() implements Shape {}
    static non-sealed class Square implements Shape {}

    static final String READ = "method run()I public static = getstatic Host.secret:I; ireturn\n";
    static final String HIDDEN = """
        class Secretive public
        field fixed:I public final
        method read()I public static = getstatic NestsAndHiddenClasses.secret:I; ireturn
        method itself()Ljava/lang/Object; public static = make Secretive; areturn
        method array()Ljava/lang/Object; public static = iconst_1; anewarray Secretive; areturn
        method fail()V public static = make java/lang/Error; athrow
        method missing()V public static = invokestatic Secretive.absent()V; return
        """;

    static void nests() {
        Assembler loader = new Assembler("class Host public members=Member,Missing,Denier,p/Far,Old\nfield secret:I private static\n"
            + "class Member public host=Host\n" + READ + "class Unlisted public host=Host\n" + READ + "class Denier public\n" + READ
            + "class Lost public host=Missing\n" + READ + "class p/Far public host=Host\n" + READ
            + "class Old public host=Host version=54\n" + READ);
        for (String name : new String[] {"Member", "Unlisted", "Denier", "Lost", "p.Far", "Old"}) {
            show(name, () -> loader.call(name, "run"));
            show("  host", () -> loader.loadClass(name).getNestHost());
            show("  members", () -> loader.loadClass(name).getNestMembers());
        }
        show("compiled nest", () -> sorted(Circle.class.getNestMembers()));
        show("no nests", () -> new Object[] {int.class.getNestHost(), Circle[].class.getNestMembers()});
        show("permitted", () -> new Object[] {Shape.class.getPermittedSubclasses(), Square.class.getPermittedSubclasses()});
        show("missing subclass", () -> new Assembler("class S permits=T,Gone\nclass T extends=S").loadClass("S").getPermittedSubclasses());
        show("sealed before 61", () -> new Assembler("class S permits=X version=60\nclass T extends=S").loadClass("T"));
    }

    static void hidden(Lookup lookup) throws Exception {
        Class<?> mate = lookup.defineHiddenClass(Assembler.assemble(HIDDEN), true, NESTMATE).lookupClass();
        Class<?> loner = lookup.defineHiddenClass(Assembler.assemble(HIDDEN), false).lookupClass();
        show("names", () -> new Object[] {mate, mate.getSimpleName(), mate.getCanonicalName(), mate.arrayType()});
        show("kind", () -> new Object[] {mate.isHidden(), mate.arrayType().isHidden(), mate.getModifiers(), mate == loner});
        show("hosts", () -> new Object[] {mate.getNestHost(), loner.getNestHost()});
        show("nestmate reads", () -> mate.getMethod("read").invoke(null));
        show("other reads", () -> loner.getMethod("read").invoke(null));
        show("names itself", () -> mate.getMethod("itself").invoke(null).getClass() == mate);
        show("its array", () -> mate.getMethod("array").invoke(null).getClass() == mate.arrayType());
        show("missing method", () -> mate.getMethod("missing").invoke(null));
        show("not found", () -> Class.forName(mate.getName()));
        show("not in traces", () -> {
            try {
                return mate.getMethod("fail").invoke(null);
            } catch (ReflectiveOperationException wrapper) {
                return wrapper.getCause().getStackTrace()[0].getMethodName();
            }
        });
        attempt("finals are trusted", () -> {
            Field field = mate.getField("fixed");
            field.setAccessible(true);
            field.setInt(mate.getConstructor().newInstance(), 1);
        });
        Lookup withData = lookup.defineHiddenClassWithClassData(Assembler.assemble(HIDDEN), "data", true);
        show("class data", () -> MethodHandles.classData(withData, "_", String.class));
        show("own superclass", () -> lookup.defineHiddenClass(Assembler.assemble("class Self extends=Self"), true));
        show("named", () -> lookup.defineClass(Assembler.assemble("class Beside")) == Class.forName("Beside"));
        Runnable lambda = () -> {};
        show("lambda", () -> new Object[] {lambda.getClass(), lambda.getClass().isSynthetic(), lambda.getClass().getNestHost()});
    }

    public static void main(String[] arguments) throws Exception {
        nests();
        hidden(MethodHandles.lookup());
    }
}
