import static support.Cases.show;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import support.Assembler;

/** Which method a call selects: overriding across packages, default methods, and super calls. */
public class MethodSelection {
    static final String NAME = "name()Ljava/lang/String;";

    static String type(String header, String flags) {
        String body = flags.contains("abstract") ? "" : " = ldc " + header.split(" ")[0] + "; areturn";
        return "class " + header + "\n" + (flags.equals("-") ? "" : "method " + NAME + " " + flags + body + "\n");
    }

    static final String LIBRARY = String.join("",
        type("I public interface", "public"),
        type("J public interface", "public"),
        type("StaticBetween public extends=Base", "public static"),
        type("Sub public interface implements=I", "public"),
        type("Blank public interface", "public abstract"),
        type("Reblank public interface implements=I", "public abstract"),
        type("Both public interface implements=I,J", "-"),
        type("Inherits public implements=I", "-"),
        type("Specific public implements=I,Sub", "-"),
        type("Later public extends=Inherits implements=Sub", "-"),
        type("Conflict public implements=I,J", "-"),
        type("ViaBoth public implements=Both", "-"),
        type("OneBody public implements=Blank,I", "-"),
        type("Reabstracted public implements=Reblank", "-"),
        type("Unwritten public implements=Blank", "-"),
        type("LocalAbove public", ""),
        type("InheritsLocal public extends=LocalAbove implements=I", "-"),
        type("Base public", "public"),
        type("ClassWins public extends=Base implements=I", "-"),
        type("Private public implements=I", "private"),
        type("Static public implements=I", "public static"),
        type("Local public implements=I", ""),
        type("Protected public implements=I", "protected"),
        type("Hollow public abstract extends=Base", "public abstract"),
        type("BelowHollow public extends=Hollow implements=I", "-"),
        type("p/A public", ""),
        type("q/B public extends=p/A", ""),
        type("p/C public extends=q/B", ""),
        type("p/Widened public extends=p/A", "public"),
        type("q/Transitive public extends=p/Widened", "public"));

    /** A star in the code stands for the method. */
    static void call(String caller, String code) {
        String source = "class " + caller + "\nmethod run()Ljava/lang/Object; public static = " + code.replace("*", NAME);
        String name = caller.split(" ")[0].replace('/', '.');
        Assembler loader = new Assembler(LIBRARY + source + "; areturn");
        show(caller + ": " + code, () -> loader.call(name, "run"));
    }

    public static void main(String[] arguments) throws Exception {
        Assembler loader = new Assembler(LIBRARY);
        for (String receiver : new String[] {
            "Inherits", "Specific", "Later", "Conflict", "ViaBoth", "OneBody", "Reabstracted", "ClassWins", "Private",
            "Static", "Local", "Protected", "BelowHollow", "InheritsLocal",
        }) {
            call("Main public", "make " + receiver + "; invokeinterface I.*");
            call("Main public", "make " + receiver + "; invokevirtual " + receiver + ".*");
            Class<?> face = loader.loadClass("I");
            Object object = loader.loadClass(receiver).getConstructor().newInstance();
            show("  by reflection", () -> outcome(() -> face.getMethod("name").invoke(object)));
            MethodType type = MethodType.methodType(String.class);
            show("  by handle", () -> outcome(() -> MethodHandles.publicLookup().findVirtual(face, "name", type).invoke(object)));
        }
        for (String receiver : new String[] {"q/B", "p/C", "p/Widened", "q/Transitive"}) {
            call("p/Main public", "make " + receiver + "; invokevirtual p/A.*");
        }
        call("q/Main public", "make p/C; invokevirtual q/B.*");
        call("Main public extends=Later", "make Main; invokespecial Inherits.*");
        call("Main public extends=StaticBetween", "make Main; invokespecial Base.*");
        call("Main public extends=Conflict", "make Main; invokespecial Conflict.*");
        call("Main public extends=BelowHollow", "make Main; invokespecial Base.*");
        call("Main public extends=Reabstracted", "make Main; invokespecial Reabstracted.*");
        call("Main public extends=Unwritten", "make Main; invokespecial Unwritten.*");
        call("Main public", "make Unwritten; invokevirtual Unwritten.*");
        call("Main public implements=I,J", "make Main; invokespecial interface J.*");
        call("Main public implements=Both", "make Main; invokespecial interface Both.*");
        call("Main public implements=Blank", "make Main; invokespecial interface Blank.*");
    }

    /** Only the class of an error: HotSpot words these differently in each of its call paths. */
    static Object outcome(support.Cases.Query query) {
        try {
            return query.get();
        } catch (Throwable thrown) {
            return (thrown.getCause() == null ? thrown : thrown.getCause()).getClass();
        }
    }
}
