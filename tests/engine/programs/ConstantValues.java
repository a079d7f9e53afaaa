import static support.Cases.show;

import java.lang.reflect.Field;
import jdk.internal.org.objectweb.asm.ClassWriter;
import jdk.internal.org.objectweb.asm.Opcodes;
import support.Assembler;

/** The ConstantValue attribute, also as javac would not write it. */
public class ConstantValues {
    static Object constant(int access, String descriptor, Object value) throws Exception {
        ClassWriter writer = new ClassWriter(0);
        writer.visit(61, Opcodes.ACC_PUBLIC, "Holder", null, "java/lang/Object", null);
        writer.visitField(Opcodes.ACC_PUBLIC | access, "value", descriptor, null, value);
        Field field = new Assembler("").define("Holder", writer.toByteArray()).getField("value");
        return (access & Opcodes.ACC_STATIC) == 0 ? "ignored" : field.get(null);
    }

    public static void main(String[] args) throws Exception {
        Object[][] constants = {
            {"Z", 3}, {"B", 300}, {"C", 65536 + 'x'}, {"S", 70000}, {"I", -1}, {"J", 1L << 40}, {"F", 1.5f}, {"D", 2.5},
            {"Ljava/lang/String;", "text"}, {"J", 1}, {"Ljava/lang/Object;", "text"},
        };
        for (Object[] each : constants) {
            for (int access : new int[] {Opcodes.ACC_STATIC, Opcodes.ACC_STATIC | Opcodes.ACC_FINAL, Opcodes.ACC_FINAL}) {
                show(each[0] + " " + access, () -> constant(access, (String) each[0], each[1]));
            }
        }
        show("interned", () -> constant(Opcodes.ACC_STATIC, "Ljava/lang/String;", "text") == "text");
    }
}
