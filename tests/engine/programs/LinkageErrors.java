import static support.Cases.attempt;
import static support.Cases.show;

import support.Assembler;

/** Each way in which loading and resolution fail, and that they fail lazily and the same way twice. */
public class LinkageErrors {
    static final String LIBRARY = """
        class p/Open public
        field shared:I public static
        field own:I public
        field fixed:I public final
        field constant:I public static final
        field secret:I private static
        field local:I static
        field guarded:I protected static
        method shared()V public static = return
        method own()V public = return
        method last()V public final = return
        method secret()V private static = return
        method local()V static = return
        method guarded()V protected static = return
        method unbound(I[Ljava/lang/String;)V public static native
        method <init>(I)V private = aload 0; invokespecial java/lang/Object.<init>()V; return
        class p/Child public extends=p/Open
        class p/Closed
        class p/ClosedAbstract abstract
        class p/ClosedFace interface
        class p/Face public interface
        method act()V public abstract
        method shared()V public static = return
        method secret()V private = return
        class p/Implementer public implements=p/Face
        class p/Abstract public abstract
        method act()V public abstract
        class p/Incomplete public extends=p/Abstract
        class p/Final public final
        class p/Sealed public permits=p/Final
        class p/SealedFace public interface permits=p/Final
        class p/Orphan public extends=p/Missing
        """;

    static void run(String code) {
        Assembler loader = new Assembler(LIBRARY + "class Main public\nmethod run()V public static = " + code + "; return");
        attempt(code, () -> loader.call("Main", "run"));
        attempt("  again", () -> loader.call("Main", "run"));
    }

    static void load(String source) {
        show(source.replace('\n', '|'), () -> Class.forName("Main", true, new Assembler(LIBRARY + source)));
    }

    public static void main(String[] arguments) {
        for (String code : new String[] {
            "new p/Missing", "new p/Orphan", "new p/Closed", "new p/Abstract", "new p/Face",
            "iconst_1; anewarray p/Closed", "aconst_null; checkcast p/Missing", "ldc x; instanceof [Lp/Missing;",
            "new sun/nio/ch/Net", "getstatic p/Open.absent:I", "getstatic p/Open.shared:J", "getstatic p/Open.own:I",
            "make p/Open; getfield p/Open.shared:I", "getstatic p/Child.own:I", "getstatic p/Open.secret:I",
            "getstatic p/Child.local:I", "getstatic p/Open.guarded:I", "iconst_1; putstatic p/Open.constant:I",
            "make p/Open; iconst_1; putfield p/Open.fixed:I", "invokestatic p/Open.absent()V",
            "invokestatic p/Open.own()V", "invokestatic p/Child.own()V", "make p/Open; invokevirtual p/Open.shared()V",
            "invokestatic p/Open.secret()V", "invokestatic p/Child.local()V", "invokestatic p/Open.guarded()V",
            "iconst_1; aconst_null; invokestatic p/Open.unbound(I[Ljava/lang/String;)V",
            "new p/Open; iconst_1; invokespecial p/Open.<init>(I)V", "new p/Child; iconst_1; invokespecial p/Child.<init>(I)V",
            "invokestatic p/Face.shared()V", "invokestatic interface p/Open.shared()V",
            "invokestatic p/Implementer.shared()V", "make p/Implementer; invokevirtual p/Face.act()V",
            "make p/Open; invokeinterface p/Open.own()V", "make p/Open; invokeinterface p/Face.act()V",
            "make p/Implementer; invokeinterface p/Face.shared()V", "make p/Implementer; invokeinterface p/Face.secret()V",
            "make p/Implementer; invokeinterface p/Face.absent()V", "make p/Implementer; invokeinterface p/Face.act()V",
            "make p/Implementer; invokevirtual p/Implementer.act()V", "make p/Incomplete; invokevirtual p/Abstract.act()V",
            "make p/Implementer; invokeinterface p/Face.hashCode()I", "make p/Open; invokeinterface p/Face.hashCode()I",
            "make p/Implementer; invokeinterface p/Face.getClass()Ljava/lang/Class;",
            "make p/Implementer; invokeinterface p/Face.clone()Ljava/lang/Object;",
            "aconst_null; invokevirtual p/Open.absent()V", "aconst_null; getfield p/Open.absent:I",
        }) {
            run(code);
        }
        for (String header : new String[] {
            "extends=p/Missing", "implements=p/Missing", "extends=p/Face", "implements=p/Open", "extends=p/Final",
            "extends=p/Closed", "extends=p/ClosedAbstract", "implements=p/ClosedFace", "extends=p/Sealed",
            "implements=p/SealedFace", "interface implements=p/SealedFace", "extends=Main",
            "extends=Other\nclass Other extends=Main", "interface implements=Other\nclass Other interface implements=Main",
            "extends=sun/nio/ch/SelectorProviderImpl", "implements=sun/nio/ch/Interruptible",
            "extends=jdk/internal/reflect/MagicAccessorImpl", "version=62", "version=44",
            "extends=p/Open\nmethod last()V public = return", "extends=p/Child\nmethod last()V private = return",
            "extends=p/Child\nmethod last()V public static = return", "interface\nmethod notify()V public = return",
        }) {
            load("class Main public " + header);
        }
        Assembler finals = new Assembler("""
            class New public
            field constant:I static final
            field fixed:I final
            method setStatic()V public static = iconst_1; putstatic New.constant:I; return
            method setOwn()V public static = make New; iconst_1; putfield New.fixed:I; return
            class Old public version=52
            field constant:I static final
            method setStatic()V public static = iconst_1; putstatic Old.constant:I; return
            """);
        attempt("final static outside <clinit>", () -> finals.call("New", "setStatic"));
        attempt("final field outside <init>", () -> finals.call("New", "setOwn"));
        attempt("the same in version 52", () -> finals.call("Old", "setStatic"));
    }
}
