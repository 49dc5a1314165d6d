<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android">
    <application>
        <provider
            android:name="dev.deputy.DeputyInitializer"
            android:authorities="${applicationId}.deputy-initializer"
            android:exported="false" />

        <!-- From Android 12 an application's own process sees only the vendors' libraries that it
             names. That matters with isolation=none; a worker finds them through its library path.
             None is required, or the application would not install on other phones. -->
        <!-- Qualcomm -->
        <uses-native-library android:name="libcdsprpc.so" android:required="false" />
        <uses-native-library android:name="libadsprpc.so" android:required="false" />
        <!-- MediaTek -->
        <uses-native-library android:name="libneuronusdk_adapter.mtk.so" android:required="false" />
        <uses-native-library android:name="libneuronusdk_adapter.9.mtk.so" android:required="false" />
        <uses-native-library android:name="libneuronusdk_adapter.so" android:required="false" />
        <uses-native-library android:name="libneuron_adapter_mgvi.so" android:required="false" />
        <uses-native-library android:name="libneuron_adapter.so" android:required="false" />
        <!-- GPU delegates -->
        <uses-native-library android:name="libOpenCL.so" android:required="false" />
    </application>
</manifest>
