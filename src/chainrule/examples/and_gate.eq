title Learning AND
input x1 "first input", x2 "second input", y "1 where both are 1"
param w1 "first weight" = 0.1, w2 "second weight" = 0.1, b "bias" = 0
data x1 = [0, 0, 1, 1], x2 = [0, 1, 0, 1], y = [0, 0, 0, 1]
z = w1*x1 + w2*x2 + b            # weighted sum
yhat = sigmoid(z)                # prediction
loss L = -(y*ln(yhat) + (1 - y)*ln(1 - yhat))    # cross-entropy
train sgd lr = 0.5, epochs = 1000, batch = 1, shuffle = no
