/* The native half of Jni.java. All output goes through Jni.print, so that it stays in order. */
#include <jni.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define JNI(function, ...) (*env)->function(env __VA_OPT__(,) __VA_ARGS__)
#define NATIVE(type, name, ...) JNIEXPORT type JNICALL Java_Jni_##name(JNIEnv *env, jclass self, ##__VA_ARGS__)
#define PRIMITIVES(each) \
    each(Boolean, jboolean, z, "Z", 1) each(Byte, jbyte, b, "B", -2) each(Char, jchar, c, "C", 0xfffe) \
    each(Short, jshort, s, "S", -4) each(Int, jint, i, "I", -50000) each(Long, jlong, j, "J", -6000000000) \
    each(Float, jfloat, f, "F", 7.5f) each(Double, jdouble, d, "D", -8.25)
#define OBJECT "Ljava/lang/Object;"

static JavaVM *vm;
static jclass main_class, base;
static jmethodID print_method;

static void print(JNIEnv *env, jobject value) {
    JNI(CallStaticVoidMethod, main_class, print_method, value);
}

__attribute__((format(printf, 2, 3))) static void say(JNIEnv *env, const char *format, ...) {
    char line[500];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    print(env, JNI(NewStringUTF, line));
}

/* Prints and clears the pending exception. */
static void caught(JNIEnv *env) {
    jthrowable thrown = JNI(ExceptionOccurred);
    JNI(ExceptionClear);
    print(env, thrown);
}

/* A second copy of the library, loaded for a class loader that is then dropped, only reports its unloading. */
JNIEXPORT void JNI_OnUnload(JavaVM *unloading, void *reserved) {
    JNIEnv *env;
    (*unloading)->GetEnv(unloading, (void **) &env, JNI_VERSION_1_8);
    jclass system = JNI(FindClass, "java/lang/System");
    jmethodID set = JNI(GetStaticMethodID, system, "setProperty", "(Ljava/lang/String;Ljava/lang/String;)Ljava/lang/String;");
    JNI(CallStaticObjectMethod, system, set, JNI(NewStringUTF, "unloaded"), JNI(NewStringUTF, "yes"));
}

static jint twice(JNIEnv *env, jclass self, jint value) {
    return 2 * value;
}

JNIEXPORT jint JNI_OnLoad(JavaVM *loading, void *reserved) {
    JNIEnv *env;
    vm = loading;
    (*vm)->GetEnv(vm, (void **) &env, JNI_VERSION_1_8);
    jclass found = JNI(FindClass, "Jni");
    if (!found) {
        JNI(ExceptionClear);
        return JNI_VERSION_1_8;
    }
    main_class = JNI(NewGlobalRef, found);
    base = JNI(NewGlobalRef, JNI(FindClass, "Jni$Base"));
    print_method = JNI(GetStaticMethodID, main_class, "print", "(" OBJECT ")V");
    JNINativeMethod method = {"registered", "(I)I", twice};
    say(env, "version %x, registered %d", JNI(GetVersion), JNI(RegisterNatives, main_class, &method, 1));
    return JNI_VERSION_10;
}

/* Uses one list for all three calls, which JNI must therefore leave as it is. */
#define WITH_LIST(Name, type, letter, signature, value) \
    static void with_list_##Name(JNIEnv *env, jobject target, jmethodID echo, jmethodID same, ...) { \
        va_list list; \
        va_start(list, same); \
        say(env, "%.2f %.2f %.2f", (double) JNI(Call##Name##MethodV, target, echo, list), \
            (double) JNI(CallNonvirtual##Name##MethodV, target, base, echo, list), \
            (double) JNI(CallStatic##Name##MethodV, base, same, list)); \
        va_end(list); \
    }
PRIMITIVES(WITH_LIST)

static jobject construct_with_list(JNIEnv *env, jmethodID constructor, ...) {
    va_list list;
    va_start(list, constructor);
    jobject made = JNI(NewObjectV, base, constructor, list);
    va_end(list);
    return made;
}

NATIVE(void, calls, jobject target) {
#define CALL(Name, type, letter, signature, value) { \
        jmethodID echo = JNI(GetMethodID, base, "echo", "(" signature ")" signature); \
        jmethodID same = JNI(GetStaticMethodID, base, "same", "(" signature ")" signature); \
        jvalue argument = {.j = -1}; \
        argument.letter = value; \
        say(env, #Name " %.2f %.2f %.2f", (double) JNI(Call##Name##Method, target, echo, argument.letter), \
            (double) JNI(CallNonvirtual##Name##Method, target, base, echo, argument.letter), \
            (double) JNI(CallStatic##Name##Method, base, same, argument.letter)); \
        say(env, "%.2f %.2f %.2f", (double) JNI(Call##Name##MethodA, target, echo, &argument), \
            (double) JNI(CallNonvirtual##Name##MethodA, target, base, echo, &argument), \
            (double) JNI(CallStatic##Name##MethodA, base, same, &argument)); \
        with_list_##Name(env, target, echo, same, argument.letter); \
    }
    PRIMITIVES(CALL)
    jvalue text = {.l = JNI(NewStringUTF, "text")};
    jmethodID echo = JNI(GetMethodID, base, "echo", "(" OBJECT ")" OBJECT);
    print(env, JNI(CallObjectMethod, target, echo, text.l));
    print(env, JNI(CallNonvirtualObjectMethodA, target, base, echo, &text));
    print(env, JNI(CallStaticObjectMethod, base, JNI(GetStaticMethodID, base, "same", "(" OBJECT ")" OBJECT), NULL));
    jmethodID touch = JNI(GetMethodID, base, "touch", "()V");
    JNI(CallVoidMethod, target, touch);
    JNI(CallNonvirtualVoidMethodA, target, base, touch, NULL);
    print(env, JNI(CallObjectMethod, target, JNI(GetMethodID, base, "greet", "()Ljava/lang/String;")));
    jclass sequence = JNI(FindClass, "java/lang/CharSequence");
    say(env, "%d", JNI(CallIntMethod, text.l, JNI(GetMethodID, sequence, "length", "()I")));
    print(env, JNI(CallObjectMethod, text.l, JNI(GetMethodID, sequence, "toString", "()Ljava/lang/String;")));

    jmethodID constructor = JNI(GetMethodID, base, "<init>", "(ID)V");
    jvalue both[] = {{.i = 3}, {.d = 3.5}};
    jobject made[] = {JNI(NewObject, base, constructor, 1, 1.5), construct_with_list(env, constructor, 2, 2.5),
                      JNI(NewObjectA, base, constructor, both), JNI(AllocObject, base)};
    for (int index = 0; index < 4; index++) {
        say(env, "%d %.1f", JNI(GetIntField, made[index], JNI(GetFieldID, base, "i", "I")),
            JNI(GetDoubleField, made[index], JNI(GetFieldID, base, "d", "D")));
    }
}

NATIVE(void, fields, jobject target) {
    jclass derived = JNI(GetObjectClass, target);
#define FIELD(Name, type, letter, signature, value) { \
        jfieldID own = JNI(GetFieldID, derived, #letter, signature); \
        jfieldID shared = JNI(GetStaticFieldID, derived, "s" #letter, signature); \
        JNI(Set##Name##Field, target, own, value); \
        JNI(SetStatic##Name##Field, derived, shared, value); \
        say(env, #Name " %.2f %.2f", (double) JNI(Get##Name##Field, target, own), \
            (double) JNI(GetStatic##Name##Field, derived, shared)); \
    }
    PRIMITIVES(FIELD)
    jfieldID own = JNI(GetFieldID, base, "l", OBJECT), shared = JNI(GetStaticFieldID, base, "sl", OBJECT);
    JNI(SetObjectField, target, own, base);
    JNI(SetStaticObjectField, base, shared, derived);
    print(env, JNI(GetObjectField, target, own));
    print(env, JNI(GetStaticObjectField, base, shared));
    print(env, JNI(GetStaticObjectField, base, JNI(GetStaticFieldID, derived, "GREETING", "Ljava/lang/String;")));
}

NATIVE(void, arrays) {
#define ARRAY(Name, type, letter, signature, value) { \
        type##Array array = JNI(New##Name##Array, 5); \
        type region[] = {value, 0}; \
        JNI(Set##Name##ArrayRegion, array, 1, 1, region); \
        type *elements = JNI(Get##Name##ArrayElements, array, NULL); \
        elements[2] = value; \
        JNI(Release##Name##ArrayElements, array, elements, JNI_COMMIT); \
        elements[3] = value; \
        JNI(Release##Name##ArrayElements, array, elements, JNI_ABORT); \
        elements = JNI(Get##Name##ArrayElements, array, NULL); \
        elements[4] = value; \
        JNI(Release##Name##ArrayElements, array, elements, 0); \
        JNI(Get##Name##ArrayRegion, array, 3, 2, region); \
        say(env, #Name " %d %.2f %.2f", JNI(GetArrayLength, array), (double) region[0], (double) region[1]); \
        print(env, array); \
    }
    PRIMITIVES(ARRAY)
    jobjectArray texts = JNI(NewObjectArray, 3, JNI(FindClass, "java/lang/String"), JNI(NewStringUTF, "all"));
    JNI(SetObjectArrayElement, texts, 1, NULL);
    print(env, texts);
    print(env, JNI(GetObjectArrayElement, texts, 2));
    jintArray empty = JNI(NewIntArray, 0);
    jint *none = JNI(GetIntArrayElements, empty, NULL);
    JNI(ReleaseIntArrayElements, empty, none, 0);
    JNI(GetIntArrayRegion, empty, 0, 0, NULL);
    say(env, "%d %d", none != NULL, JNI(ExceptionCheck));
}

NATIVE(void, strings, jstring text) {
    jboolean copied = 0;
    const char *bytes = JNI(GetStringUTFChars, text, &copied);
    const jchar *units = JNI(GetStringChars, text, NULL);
    jsize length = JNI(GetStringLength, text);
    say(env, "%d %d %zu %d %x", length, JNI(GetStringUTFLength, text), strlen(bytes), copied, units[length - 1]);
    jmethodID equals = JNI(GetMethodID, JNI(GetObjectClass, text), "equals", "(" OBJECT ")Z");
    say(env, "%d %d", JNI(CallBooleanMethod, text, equals, JNI(NewStringUTF, bytes)),
        JNI(CallBooleanMethod, text, equals, JNI(NewString, units, length)));
    JNI(ReleaseStringUTFChars, text, bytes);
    JNI(ReleaseStringChars, text, units);
    char encoded[16];
    jchar region[2];
    memset(encoded, 'x', sizeof encoded);
    JNI(GetStringUTFRegion, text, 1, 3, encoded);
    JNI(GetStringRegion, text, 3, 2, region);
    say(env, "%zu %hhx %x %x", strlen(encoded), encoded[0], region[0], region[1]);
    print(env, JNI(NewString, NULL, 0));
}

static void collect(JNIEnv *env) {
    jclass system = JNI(FindClass, "java/lang/System");
    JNI(CallStaticVoidMethod, system, JNI(GetStaticMethodID, system, "gc", "()V"));
}

NATIVE(void, references) {
    jobject local = JNI(NewStringUTF, "referent");
    jobject global = JNI(NewGlobalRef, local), weak = JNI(NewWeakGlobalRef, local);
    say(env, "kinds %d %d %d %d %d", JNI(GetObjectRefType, NULL), JNI(GetObjectRefType, local),
        JNI(GetObjectRefType, self), JNI(GetObjectRefType, global), JNI(GetObjectRefType, weak));
    JNI(DeleteLocalRef, local);
    collect(env);
    print(env, weak);
    say(env, "same %d %d", JNI(IsSameObject, weak, global), JNI(IsSameObject, weak, NULL));
    JNI(DeleteGlobalRef, global);
    collect(env);
    say(env, "cleared %d %d %d", JNI(IsSameObject, weak, NULL), !JNI(NewLocalRef, weak), !JNI(NewGlobalRef, weak));
    JNI(DeleteWeakGlobalRef, weak);
    JNI(DeleteGlobalRef, NULL);
    JNI(DeleteLocalRef, NULL);

    say(env, "frames %d %d %d", JNI(EnsureLocalCapacity, 100), JNI(EnsureLocalCapacity, -1), JNI(PushLocalFrame, 4));
    weak = JNI(NewWeakGlobalRef, JNI(NewStringUTF, "dropped"));
    jobject kept = JNI(PopLocalFrame, JNI(NewStringUTF, "kept"));
    collect(env);
    print(env, kept);
    print(env, weak);
    /* More references than a thread can hold at once, deleted out of order. */
    for (int round = 0; round < 2200000; round++) {
        jobject next = JNI(NewLocalRef, kept);
        JNI(DeleteLocalRef, kept);
        kept = next;
    }
    print(env, kept);
    JNI(PushLocalFrame, 1);
}

NATIVE(void, classes, jobject method, jobject field) {
    jclass derived = JNI(FindClass, "Jni$Derived"), greeter = JNI(FindClass, "Jni$Greeter");
    jclass matrix = JNI(FindClass, "[[I");
    print(env, JNI(GetSuperclass, derived));
    print(env, JNI(GetSuperclass, greeter));
    print(env, JNI(GetSuperclass, matrix));
    print(env, JNI(FindClass, "[Ljava/lang/String;"));
    print(env, JNI(GetModule, matrix));
    say(env, "%d %d %d %d", JNI(IsAssignableFrom, derived, greeter), JNI(IsAssignableFrom, base, derived),
        JNI(IsInstanceOf, NULL, base), JNI(IsInstanceOf, method, base));
    print(env, JNI(ToReflectedMethod, base, JNI(FromReflectedMethod, method), JNI_FALSE));
    print(env, JNI(ToReflectedMethod, base, JNI(GetMethodID, base, "<init>", "(ID)V"), JNI_FALSE));
    print(env, JNI(ToReflectedField, base, JNI(FromReflectedField, field), JNI_TRUE));
}

NATIVE(void, failures, jobject target) {
#define FAILS(...) JNI(__VA_ARGS__); caught(env)
    jintArray ints = JNI(NewIntArray, 2);
    jobjectArray rows = JNI(NewObjectArray, 1, JNI(FindClass, "[Ljava/lang/String;"), NULL);
    jint buffer[4];
    FAILS(FindClass, "no/Such");
    FAILS(FindClass, "java.lang.String");
    FAILS(GetMethodID, base, "neverHeardOf", "()V");
    FAILS(GetMethodID, base, "echo", "()V");
    FAILS(GetStaticMethodID, base, "touch", "()V");
    FAILS(GetFieldID, base, "i", "J");
    FAILS(GetFieldID, base, "si", "I");
    FAILS(GetStaticFieldID, base, "i", "I");
    FAILS(AllocObject, JNI(FindClass, "java/lang/Number"));
    FAILS(CallVoidMethod, NULL, JNI(GetMethodID, base, "touch", "()V"));
    FAILS(NewIntArray, -1);
    FAILS(GetIntArrayRegion, ints, 1, 2, buffer);
    FAILS(SetIntArrayRegion, ints, -1, 1, buffer);
    FAILS(GetIntArrayRegion, ints, 0, -1, buffer);
    FAILS(GetObjectArrayElement, rows, 1);
    FAILS(SetObjectArrayElement, rows, 0, target);
    FAILS(GetStringRegion, JNI(NewStringUTF, "ab"), 1, 2, (jchar *) buffer);
    FAILS(MonitorExit, target);
    FAILS(MonitorEnter, NULL);
    FAILS(GetModule, NULL);
    FAILS(RegisterNatives, base, &(JNINativeMethod) {"touch", "()V", twice}, 1);
    FAILS(RegisterNatives, base, &(JNINativeMethod) {"absent", "(I)I", twice}, 1);

    /* These calls are allowed while an exception is pending, and keep it. */
    jint *elements = JNI(GetIntArrayElements, ints, NULL);
    JNI(MonitorEnter, target);
    jint status = JNI(ThrowNew, JNI(FindClass, "java/io/IOException"), NULL);
    JNI(ReleaseIntArrayElements, ints, elements, 0);
    JNI(MonitorExit, target);
    JNI(DeleteLocalRef, ints);
    jboolean pending = JNI(ExceptionCheck);
    jthrowable thrown = JNI(ExceptionOccurred);
    JNI(ExceptionDescribe);
    say(env, "%d %d %d", status, pending, JNI(ExceptionCheck));
    FAILS(Throw, thrown);
}

static void *attached(void *lock) {
    JNIEnv *env;
    jint before = (*vm)->GetEnv(vm, (void **) &env, JNI_VERSION_1_6);
    JavaVMAttachArgs arguments = {JNI_VERSION_1_6, "from C", NULL};
    (*vm)->AttachCurrentThread(vm, (void **) &env, &arguments);
    jmethodID introduce = JNI(GetStaticMethodID, JNI(FindClass, "Jni"), "introduce", "()V");
    JNI(CallStaticVoidMethod, main_class, introduce);
    JNI(MonitorEnter, lock);
    JNI(MonitorEnter, lock);
    collect(env);
    jint detached = (*vm)->DetachCurrentThread(vm);
    (*vm)->AttachCurrentThreadAsDaemon(vm, (void **) &env, NULL);
    JNI(CallStaticVoidMethod, main_class, introduce);
    say(env, "%d %d", before, detached);
    (*vm)->DetachCurrentThread(vm);
    return NULL;
}

NATIVE(void, threads, jobject lock) {
    pthread_t thread;
    pthread_create(&thread, NULL, attached, JNI(NewGlobalRef, lock));
    pthread_join(thread, NULL);
    JavaVM *own, *created;
    jsize count;
    void *other;
    JNI(GetJavaVM, &own);
    JNI_GetCreatedJavaVMs(&created, 1, &count);
    say(env, "%d %d %d %d %d", own == vm, created == vm, count, (*vm)->GetEnv(vm, &other, 0x70000),
        (*vm)->DetachCurrentThread(vm));
}

NATIVE(jclass, define, jobject loader, jbyteArray bytes) {
    jbyte *elements = JNI(GetByteArrayElements, bytes, NULL);
    jclass defined = JNI(DefineClass, "Jni$Defined", loader, elements, JNI(GetArrayLength, bytes));
    JNI(ReleaseByteArrayElements, bytes, elements, JNI_ABORT);
    return defined;
}

NATIVE(jobject, buffers, jobject direct, jobject on_heap) {
    static char memory[] = "abcd";
    say(env, "%d %ld %d %ld", ((char *) JNI(GetDirectBufferAddress, direct))[1], JNI(GetDirectBufferCapacity, direct),
        !JNI(GetDirectBufferAddress, on_heap), JNI(GetDirectBufferCapacity, on_heap));
    return JNI(NewDirectByteBuffer, memory, 4);
}

NATIVE(jlong, sumCritically, jintArray numbers, jstring text) {
    jsize length = JNI(GetArrayLength, numbers);
    jint *elements = JNI(GetPrimitiveArrayCritical, numbers, NULL);
    const jchar *units = JNI(GetStringCritical, text, NULL);
    jlong sum = units[1];
    JNI(ReleaseStringCritical, text, units);
    for (int index = 0; index < length; index++) sum += elements[index]++;
    JNI(ReleasePrimitiveArrayCritical, numbers, elements, 0);
    return sum;
}

NATIVE(jstring, many, jbyte b, jfloat f1, jchar c, jdouble d1, jshort s, jfloat f2, jboolean z, jdouble d2, jlong j,
       jfloat f3, jobject o, jdouble d3, jint i, jfloat f4, jobject none, jdouble d4, jfloat f5, jdouble d5, jint last) {
    jmethodID describe = JNI(GetStaticMethodID, self, "describe", "(BFCDSFZDJF" OBJECT "DIF" OBJECT "DFDI)Ljava/lang/String;");
    collect(env);
    say(env, "null stays null: %d", none == NULL);
    return JNI(CallStaticObjectMethod, self, describe, b, f1, c, d1, s, f2, z, d2, j, f3, o, d3, i, f4, none, d4, f5, d5, last);
}

NATIVE(jint, over_1loaded___3I, jintArray numbers) {
    return JNI(GetArrayLength, numbers);
}

NATIVE(jint, over_1loaded__Ljava_lang_String_2, jstring text) {
    return -JNI(GetStringLength, text);
}

NATIVE(void, unregister) {
    JNI(UnregisterNatives, self);
}

/* These three leave stray bits above their Java type. */
NATIVE(jint, truth, jint bits) {
    return bits;
}

NATIVE(jint, narrowByte, jint bits) {
    return bits;
}

NATIVE(jint, narrowChar, jint bits) {
    return bits;
}

NATIVE(jfloat, half, jfloat value) {
    return value / 2;
}

NATIVE(jobject, raise) {
    JNI(ThrowNew, JNI(FindClass, "java/lang/IllegalStateException"), "from C");
    return self;
}

NATIVE(void, recurse) {
    JNI(CallStaticVoidMethod, self, JNI(GetStaticMethodID, self, "recurse", "()V"));
}

NATIVE(jboolean, holdsItself) {
    jclass thread = JNI(FindClass, "java/lang/Thread");
    return JNI(CallStaticBooleanMethod, thread, JNI(GetStaticMethodID, thread, "holdsLock", "(" OBJECT ")Z"), self);
}

NATIVE(jint, descend, jint depth) {
    volatile char frame[256] = {1};
    return depth == 0 ? 0 : Java_Jni_descend(env, self, depth - 1) + frame[depth % 256];
}
