import dev.deputy.DeputyDelegate;
import dev.deputy.DeputySession;
import java.io.File;
import java.nio.ByteBuffer;
import java.util.Map;
import org.tensorflow.lite.DataType;
import org.tensorflow.lite.Interpreter;
import org.tensorflow.lite.Tensor;

final class Lite extends Subject {
    private DeputyDelegate deputy;
    private Interpreter interpreter;

    @Override
    void open(String path, Map<String, ?> options) {
        // Debian's library has no XNNPACK.
        Interpreter.Options settings = new Interpreter.Options().setUseXNNPACK(false);
        settings.setNumThreads(1);
        if (options != null) {
            deputy = new DeputyDelegate(options);
            settings.addDelegate(deputy);
        }
        interpreter = new Interpreter(new File(path), settings);
    }

    @Override
    int inputBytes() {
        return interpreter.getInputTensor(0).numBytes();
    }

    @Override
    boolean takesFloats() {
        return interpreter.getInputTensor(0).dataType() == DataType.FLOAT32;
    }

    @Override
    double[] run(ByteBuffer input) {
        Tensor port = interpreter.getOutputTensor(0);
        ByteBuffer output = buffer(port.numBytes());
        interpreter.run(input.duplicate().order(input.order()), output);
        double[] values = new double[port.numElements()];
        for (int i = 0; i < values.length; i++) {
            if (port.dataType() == DataType.FLOAT32) {
                values[i] = output.getFloat(4 * i);
            } else {
                int stored = output.get(i) & (port.dataType() == DataType.UINT8 ? 255 : -1);
                values[i] = stored - port.quantizationParams().getZeroPoint();
            }
        }
        return values;
    }

    @Override
    DeputySession session() {
        return deputy.session();
    }

    @Override
    public void close() {
        interpreter.close();
        if (deputy != null) {
            deputy.close();
            deputy.close();
            Scenarios.expect(IllegalStateException.class, "closed", deputy::getNativeHandle);
        }
    }
}
