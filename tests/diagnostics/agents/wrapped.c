/* Surgeon.Wrapped.answer, which an agent renames. */
int Java_Surgeon_00024Wrapped_answer(void) {
    return 42;
}
