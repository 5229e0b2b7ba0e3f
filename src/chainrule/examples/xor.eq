title XOR with a hidden layer
input X[n,d], y[n]
param W[d,h], c[h], v[h], b
size h = 4
data X = [[0, 0], [0, 1], [1, 0], [1, 1]], y = [0, 1, 1, 0]
H = tanh(X @ W + c)              # hidden layer
z = H @ v + b
p = sigmoid(z)                   # prediction
loss L = -mean(y*log(p) + (1 - y)*log(1 - p))
train momentum lr = 0.2, epochs = 300
