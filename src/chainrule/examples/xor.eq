title XOR with a hidden layer
input X[n,d] "two bits in each row", y[n] "1 where they differ"
param W[d,h] "weights of the hidden layer", c[h] "its biases", v[h] "weights of the output", b "its bias"
size h = 4
data X = [[0, 0], [0, 1], [1, 0], [1, 1]], y = [0, 1, 1, 0]
H = tanh(X @ W + c)              # hidden layer
z = H @ v + b                    # log-odds
p = sigmoid(z)                   # prediction
loss L = -mean(y*log(p) + (1 - y)*log(1 - p))    # cross-entropy
train momentum lr = 0.2, epochs = 300
