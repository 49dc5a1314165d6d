# The C side finds these by name.
-keepclasseswithmembernames class dev.deputy.Native {
    native <methods>;
}
-keepclassmembers class dev.deputy.Native {
    private static void fail(int, byte[], byte[]);
}

# DeputyProvider.sessionOf reads these two fields of ONNX Runtime's.
-keepnames class ai.onnxruntime.OnnxRuntime
-keepclassmembers class ai.onnxruntime.OnnxRuntime {
    long ortApiHandle;
}
-keepclassmembers class ai.onnxruntime.OrtSession {
    long nativeHandle;
}

# An application usually has only one of the two hosts.
-dontwarn ai.onnxruntime.**
-dontwarn org.tensorflow.lite.**
