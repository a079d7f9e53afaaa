//! JNI, the JVM_* interface and the natives that have no library behind them.
