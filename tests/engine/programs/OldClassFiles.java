import static support.Cases.show;

import support.Assembler;

/** Class files from before stack maps, with subroutines. */
public class OldClassFiles {
    static final String METHODS = """
        method twice()I public static = iconst_0; istore 0; jsr add; jsr add; iload 0; ireturn;
          add:; astore 1; iinc 0 21; ret 1
        method nested()I public static = iconst_1; istore 0; jsr outer; jsr outer; iload 0; ireturn;
          outer:; astore 1; jsr inner; iinc 0 1; jsr inner; ret 1;
          inner:; astore 2; iload 0; iconst_3; imul; istore 0; ret 2
        method lastly()I public static = try start end any; iconst_0; istore 0;
          start:; iconst_1; iload 0; idiv; end:; istore 0; jsr clean; iload 0; ireturn;
          any:; astore 2; jsr clean; aload 2; athrow;
          clean:; astore 1; iinc 0 1; ret 1
        method leaves()I public static = iconst_0; istore 0; loop:; jsr step; goto loop;
          step:; astore 1; iinc 0 1; iload 0; bipush 100; if_icmpeq out; ret 1; out:; iload 0; ireturn
        method mixed()Ljava/lang/Object; public static = iconst_1; istore 0; jsr collect;
          iload 0; invokestatic java/lang/Integer.toString(I)Ljava/lang/String;; astore 0; jsr collect; aload 0; areturn;
          collect:; astore 1; invokestatic java/lang/System.gc()V; ret 1
        """;

    public static void main(String[] arguments) {
        for (int version : new int[] {45, 49, 50}) {
            Assembler loader = new Assembler("class Old public version=" + version + "\n" + METHODS);
            for (String method : new String[] {"twice", "nested", "lastly", "leaves", "mixed"}) {
                show(version + " " + method, () -> loader.call("Old", method));
            }
        }
        for (int version = 45; version <= 61; version++) {
            Assembler loader = new Assembler("class A public version=" + version + "\nmethod run()I public static = iconst_5; ireturn");
            show("version " + version, () -> loader.call("A", "run"));
        }
        Assembler marked = new Assembler("class Marked synthetic version=48\nfield value:I synthetic");
        show("synthetic by attribute", () -> marked.loadClass("Marked").isSynthetic() + " "
            + marked.loadClass("Marked").getDeclaredField("value").isSynthetic());
        try {
            new Assembler("class New public version=51\n" + METHODS).call("New", "twice");
        } catch (Throwable refused) {
            System.out.println(refused.getClass());
        }
    }
}
